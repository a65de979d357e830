// Layer norm, forward and backward. Several rows are processed together, because one row's sum is a
// single chain of dependent additions.
#pragma once

#include <cmath>

#include "cpu/kernels/kernels.h"
#include "simd/shuffle.h"

namespace rnnfast::RNNFAST_TARGET {

constexpr int kNormRows = 4;

template <class T>
RNNFAST_INLINE T* row_of(Matrix<T> matrix, Index row) {
  return matrix.data + row * matrix.stride;
}

// Returns, for each i below kCount, the mean of term(i, part, load) over the columns of all parts.
// `load` pads the end of a row with its `fill` argument.
template <int kCount, class T, class Term>
RNNFAST_INLINE std::array<T, kCount> means_over_parts(const NormArgs<T>& args, Term term) {
  std::array<Vec<T>, kCount> sums;
  unroll<kCount>([&](auto i) __attribute__((always_inline)) { sums[i] = 0; });
  Index count = 0;
  for (int index = 0; index < args.part_count; ++index) {
    const auto& part = args.parts[index];
    for_each_vector<T>(part.width, [&](auto load, auto) __attribute__((always_inline)) {
      unroll<kCount>(
          [&](auto i) __attribute__((always_inline)) { sums[i] = sums[i] + term(i, part, load); });
    });
    count += part.width;
  }
  std::array<T, kCount> means;
  unroll<kCount>([&](auto i) __attribute__((always_inline)) {
    means[i] = sum_of_lanes(sums[i]) / static_cast<T>(count);
  });
  return means;
}

template <class T>
[[gnu::noinline]] T variance_about(const NormArgs<T>& args, Index row, T mean) {
  return means_over_parts<1>(args, [&](int, const auto& part, auto load) {
    const Vec<T> deviation = load(row_of(part.input, row), mean) - mean;
    return deviation * deviation;
  })[0];
}

// Recomputes the mean and scale of a row whose sum or squares overflowed, on scaled-down values.
template <class T>
[[gnu::noinline]] void rescale_overflowing_row(const NormArgs<T>& args, Index row, T& mean,
                                               T& scale) {
  constexpr T kUnit = Vec<T>::kSingle ? 0x1p-80 : 0x1p-600;
  const T small_mean = means_over_parts<1>(args, [&](int, const auto& part, auto load) {
    return load(row_of(part.input, row)) * kUnit;
  })[0];
  mean = small_mean / kUnit;
  const auto [variance] = means_over_parts<1>(args, [&](int, const auto& part, auto load) {
    const Vec<T> deviation = load(row_of(part.input, row), mean) * kUnit - small_mean;
    return deviation * deviation;
  });
  scale = variance == 0 ? 1 / std::sqrt(kNormEpsilon<T>) : kUnit / std::sqrt(variance);
}

template <int kRows, class T>
void norm_rows_forward(const NormArgs<T>& args, Index row) {
  using V = Vec<T>;
  // One pass takes the means of the values and of their squares.
  const auto moments = means_over_parts<2 * kRows>(args, [&](int i, const auto& part, auto load) {
    const V value = load(row_of(part.input, row + i / 2));
    return i % 2 == 0 ? value : value * value;
  });
  std::array<T, kRows> means;
  std::array<T, kRows> scales;
  for (int r = 0; r < kRows; ++r) {
    means[r] = moments[2 * r];
    T variance = moments[2 * r + 1] - means[r] * means[r];
    // Beside a large mean, that difference has lost too many digits.
    if (!(means[r] * means[r] <= 4 * variance)) variance = variance_about(args, row + r, means[r]);
    scales[r] = 1 / std::sqrt(variance + kNormEpsilon<T>);
    if (!(scales[r] > 0)) rescale_overflowing_row(args, row + r, means[r], scales[r]);
    if (args.write_scale) *row_of(args.scale, row + r) = scales[r];
  }

  for (int index = 0; index < args.part_count; ++index) {
    const auto& part = args.parts[index];
    for (Index column = part.begin; column < part.end; column += V::kLanes) {
      const V gain = V::load(part.gain + column);
      unroll<kRows>([&](auto r) __attribute__((always_inline)) {
        const auto at = [&](Matrix<T> matrix) { return row_of(matrix, row + r) + column; };
        const V normalised = (V::load(at(part.input)) - means[r]) * scales[r];
        const V addend = part.addend.data == nullptr ? V(0) : V::load(at(part.addend));
        normalised.store(at(part.normalised));
        multiply_add(gain, normalised, addend).store(at(part.output));
      });
    }
  }
}

template <int kRows, class T>
void norm_rows_backward(const NormArgs<T>& args, Index row) {
  using V = Vec<T>;
  // Each row needs two means: of the gradient g of the normalised values, and of g times those
  // values.
  const auto means = means_over_parts<2 * kRows>(args, [&](int i, const auto& part, auto load) {
    const V gradient = load(row_of(part.output, row + i / 2)) * load(part.gain);
    return i % 2 == 0 ? gradient : gradient * load(row_of(part.normalised, row + i / 2));
  });
  std::array<T, kRows> scales;
  for (int r = 0; r < kRows; ++r) scales[r] = *row_of(args.scale, row + r);

  for (int index = 0; index < args.part_count; ++index) {
    const auto& part = args.parts[index];
    for (Index column = part.begin; column < part.end; column += V::kLanes) {
      const V gain = V::load(part.gain + column);
      unroll<kRows>([&](auto r) __attribute__((always_inline)) {
        const auto at = [&](Matrix<T> matrix) { return row_of(matrix, row + r) + column; };
        const V gradient = (V::load(at(part.output)) * gain - means[2 * r] -
                            V::load(at(part.normalised)) * means[2 * r + 1]) *
                           scales[r];
        // BPTT reads the previous step's rows next.
        prefetch(at(part.normalised), -args.rows * part.normalised.stride);
        gradient.store(at(part.input));
      });
    }
  }
}

template <class T>
void norm_forward(const NormArgs<T>& args) {
  Index row = 0;
  for (; row + kNormRows <= args.rows; row += kNormRows) norm_rows_forward<kNormRows>(args, row);
  for (; row < args.rows; ++row) norm_rows_forward<1>(args, row);
}

template <class T>
void norm_backward(const NormArgs<T>& args) {
  Index row = 0;
  for (; row + kNormRows <= args.rows; row += kNormRows) norm_rows_backward<kNormRows>(args, row);
  for (; row < args.rows; ++row) norm_rows_backward<1>(args, row);
}

}  // namespace rnnfast::RNNFAST_TARGET
