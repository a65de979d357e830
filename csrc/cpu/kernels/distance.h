// The kernels that K-means and the Gaussian kernel need besides GEMM.
#pragma once

#include <limits>

#include "cpu/kernels/gemm.h"
#include "cpu/kernels/kernels.h"
#include "simd/activations.h"
#include "simd/shuffle.h"

namespace rnnfast::RNNFAST_TARGET {

template <class T>
RNNFAST_INLINE T least_of_lanes(Vec<T> x) {
  return reduce(x, [](Vec<T> a, Vec<T> b) { return at_most(a, b); });
}

// Absolute values are compared as integers, whose order is the same and puts NaN above infinity.
template <class T>
T largest_magnitude(const T* values, Index count) {
  using Bits = std::conditional_t<Vec<T>::kSingle, std::int32_t, std::int64_t>;
  constexpr Bits kUnsigned = std::numeric_limits<Bits>::max();
  Bits largest = 0;
  for (Index index = 0; index < count; ++index) {
    const Bits magnitude = __builtin_bit_cast(Bits, values[index]) & kUnsigned;
    largest = magnitude > largest ? magnitude : largest;
  }
  return __builtin_bit_cast(T, largest);
}

template <class T>
void centre_rows(Matrix<const T> from, const Index* rows, Index count, Index columns, T scale,
                 const T* origin, Matrix<T> to, T* squared_norms) {
  for (Index index = 0; index < count; ++index) {
    const T* const source = from.data + rows[index] * from.stride;
    if (constexpr Index kPrefetchDistance = 16; index + kPrefetchDistance < count) {
      prefetch(from.data, rows[index + kPrefetchDistance] * from.stride);
      prefetch(from.data, rows[index + kPrefetchDistance] * from.stride + columns - 1);
    }
    T* target = to.data + index * to.stride;
    Vec<T> sum = 0;
    for_each_vector<T>(columns, [&](auto load, auto) {
      const Vec<T> centred = load(source) * scale - load(origin);
      centred.store(target);
      target += Vec<T>::kLanes;
      sum = multiply_add(centred, centred, sum);
    });
    squared_norms[index] = sum_of_lanes(sum);
  }
}

template <int kPanels, class T>
RNNFAST_INLINE void sparse_tile(SparseRow<T> row, T scale, Matrix<const T> panels, const T* addend,
                                T* out) {
  using V = Vec<T>;
  constexpr int kVectors = kPanels * kPanelVectors;
  std::array<V, kVectors> sums;
  unroll<kVectors>([&](auto v) __attribute__((always_inline)) { sums[v] = 0; });
  for (Index entry = 0; entry < row.size; ++entry) {
    const T* const line = panels.data + row.columns[entry] * kPanel<T>;
    const V value = row.values[entry] * scale;
    unroll<kVectors>([&](auto v) __attribute__((always_inline)) {
      const T* const at = line + v / kPanelVectors * panels.stride + v % kPanelVectors * V::kLanes;
      sums[v] = multiply_add(value, V::load(at), sums[v]);
    });
  }
  unroll<kVectors>([&](auto v) __attribute__((always_inline)) {
    (sums[v] + V::load(addend + v * V::kLanes)).store(out + v * V::kLanes);
  });
}

template <class T>
void sparse_gemv(SparseRow<T> row, T scale, Matrix<const T> panels, Index count, const T* addend,
                 T* out) {
  constexpr int kWide = kPanelVectors > 2 ? 2 : 4;
  for (Index panel = 0; panel < count;) {
    const Matrix<const T> rest{panels.data + panel * panels.stride, panels.stride};
    const Index column = panel * kPanel<T>;
    const bool wide = panel + kWide <= count;
    wide ? sparse_tile<kWide>(row, scale, rest, addend + column, out + column)
         : sparse_tile<1>(row, scale, rest, addend + column, out + column);
    panel += wide ? kWide : 1;
  }
}

template <class T>
void rank_rows(Matrix<const T> scores, Index rows, Index columns, Ranking<T>* rankings) {
  using V = Vec<T>;
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  V lanes;
  unroll<V::kLanes>([&](auto lane) { lanes.raw[int{lane}] = lane; });
  for (Index row = 0; row < rows; ++row) {
    const T* const values = scores.data + row * scores.stride;
    V least = V::load(values);
    V second = kInfinity;
    V where = lanes;
    V here = lanes;
    for (Index column = V::kLanes; column < columns; column += V::kLanes) {
      const V score = V::load(values + column);
      here = here + V::kLanes;
      where.raw = score.raw < least.raw ? here.raw : where.raw;
      second = at_most(second, at_least(score, least));
      least = at_most(least, score);
    }
    const T best = least_of_lanes(least);
    const T index = least_of_lanes(V(least.raw == best ? where.raw : V(kInfinity).raw));
    rankings[row] = {best, least_of_lanes(V(where.raw == index ? second.raw : least.raw)),
                     static_cast<std::int32_t>(index)};
  }
}

template <class T>
T squared_distance(const T* point, T scale, const T* centre, Index count) {
  Vec<T> sum = 0;
  for_each_vector<T>(count, [&](auto load, auto) {
    const Vec<T> difference = load(point) * scale - load(centre);
    sum = multiply_add(difference, difference, sum);
  });
  return sum_of_lanes(sum);
}

template <class T>
void add_in_double(const T* values, double factor, Index count, double* sums) {
  for (Index index = 0; index < count; ++index) sums[index] += factor * values[index];
}

template <class T>
T shift_row(T* row, Index columns, T shift) {
  Vec<T> least = std::numeric_limits<T>::infinity();
  for (Index column = 0; column < columns; column += Vec<T>::kLanes) {
    const Vec<T> shifted = Vec<T>::load(row + column) + shift;
    shifted.store(row + column);
    least = at_most(least, shifted);
  }
  return least_of_lanes(least);
}

template <class T>
T weighted_gain(const T* before, const T* weights, Matrix<const T> after, Index count) {
  using V = Vec<T>;
  V sum = 0;
  for (Index index = 0; index < count * kPanel<T>; index += V::kLanes) {
    const V now = V::load(after.data + index / kPanel<T> * after.stride + index % kPanel<T>);
    sum = multiply_add(V::load(weights + index), relu(V::load(before + index) - now), sum);
  }
  return sum_of_lanes(sum);
}

template <class T>
void gaussians(const T* squared, const T* factors, Index count, T* out) {
  for_each_vector<T>(count, [&](auto load, auto store) {
    store(out, saturating_exp(load(squared) * load(factors)));
  });
}

template <class T>
void square_roots(const T* squared, T factor, Index count, T* out) {
  for_each_vector<T>(
      count, [&](auto load, auto store) { store(out, square_root(load(squared)) * factor); });
}

template <class T>
constexpr DistanceKernels<T> kDistanceTable{
    .largest_magnitude = largest_magnitude<T>,
    .centre_rows = centre_rows<T>,
    .sparse_gemv = sparse_gemv<T>,
    .rank_rows = rank_rows<T>,
    .squared_distance = squared_distance<T>,
    .add_in_double = add_in_double<T>,
    .shift_row = shift_row<T>,
    .weighted_gain = weighted_gain<T>,
    .gaussians = gaussians<T>,
    .square_roots = square_roots<T>,
};

}  // namespace rnnfast::RNNFAST_TARGET
