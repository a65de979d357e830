// The kernels that copy, sum and mask the rows of a time block.
#pragma once

#include "base/random.h"
#include "cpu/kernels/kernels.h"
#include "simd/vec.h"

namespace rnnfast::RNNFAST_TARGET {

template <class T>
RNNFAST_INLINE T* row_at(Sequence<T> sequence, StepRow position) {
  return sequence.data + position.step * sequence.step_stride + position.row * sequence.row_stride;
}

template <class T>
void gather(Sequence<const T> from, const StepRow* positions, Index rows, Index columns,
            Matrix<T> to) {
  for (Index row = 0; row < rows; ++row) {
    const T* const source = row_at(from, positions[row]);
    T* const target = to.data + row * to.stride;
    for_each_vector<T>(columns, [&](auto load, auto store) { store(target, load(source)); });
  }
}

template <class T>
void scatter(Matrix<const T> from, const StepRow* positions, Index rows, Index columns,
             Sequence<T> to, bool add) {
  for (Index row = 0; row < rows; ++row) {
    const T* const source = from.data + row * from.stride;
    T* const target = row_at(to, positions[row]);
    for_each_vector<T>(columns, [&](auto load, auto store) {
      store(target, add ? load(target) + load(source) : load(source));
    });
  }
}

template <class T>
void sum_rows(Matrix<const T> from, Matrix<const T> factor, Index rows, Index columns, T* to,
              bool add) {
  for_each_vector<T>(columns, [&](auto load, auto store) __attribute__((always_inline)) {
    // Four accumulators hide the latency of the additions.
    std::array<Vec<T>, 4> sums{0, 0, 0, 0};
    const auto add_row = [&](Index row, Vec<T>& sum) __attribute__((always_inline)) {
      const Vec<T> term = load(from.data + row * from.stride);
      sum = factor.data == nullptr
                ? sum + term
                : multiply_add(term, load(factor.data + row * factor.stride), sum);
    };
    Index row = 0;
    for (; row + 4 <= rows; row += 4) unroll<4>([&](auto i) { add_row(row + i, sums[i]); });
    for (; row < rows; ++row) add_row(row, sums[0]);
    const Vec<T> sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    store(to, add ? load(to) + sum : sum);
  });
}

template <class T>
void draw_mask(const Mask& mask, std::uint64_t seed, Index first_step, const StepRow* positions,
               Index rows, Index first_column, Index columns, Matrix<T> to) {
  const std::int32_t threshold = drop_threshold(mask.rate);
  const auto kept = static_cast<T>(mask.kept);
  const auto first_unit = static_cast<std::uint32_t>(mask.first_unit + first_column);
  const std::uint64_t stream_key = fold_in(seed, mask.stream);
  for (Index row = 0; row < rows; ++row) {
    const Index step = mask.kind == Mask::Kind::kPerStep ? first_step + positions[row].step : 0;
    const std::uint64_t key = row_key(stream_key, step, positions[row].row);
    T* const target = to.data + row * to.stride;
    const auto count = static_cast<std::int32_t>(columns);
    for (std::int32_t unit = 0; unit < count; ++unit) {
      target[unit] = draw(key, first_unit + unit) >= threshold ? kept : 0;
    }
  }
}

}  // namespace rnnfast::RNNFAST_TARGET
