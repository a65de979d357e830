// Moves columns within rows, for a gather: slices, broadcasts, reductions and strided copies.
#pragma once

#include "cpu/kernels/kernels.h"
#include "simd/functions.h"

namespace rnnfast::RNNFAST_TARGET {

template <class T, Opcode kOpcode>
T reduce_row(const T* from, Index step, Index count) {
  using V = Vec<T>;
  constexpr T kIdentity = kOpcode == Opcode::kMaximum ? -kInfinity<T> : 0;
  const auto combine = [](V a, V b) { return evaluate(kOpcode, a, b, a, a); };
  V total = kIdentity;
  if (step == 1) {
    for_each_vector<T>(count,
                       [&](auto load, auto) { total = combine(total, load(from, kIdentity)); });
    return reduce(total, combine);
  }
  for (Index index = 0; index < count; ++index) total = combine(total, from[index * step]);
  return total.raw[0];
}

template <class T>
void move_row(const T* from, const Run& run, Combine combine, T* to) {
  const bool add = combine == Combine::kAdd;
  if (run.to_step == 0) {
    const T reduced = combine == Combine::kMaximum
                          ? reduce_row<T, Opcode::kMaximum>(from, run.from_step, run.count)
                          : reduce_row<T, Opcode::kAdd>(from, run.from_step, run.count);
    *to = add ? *to + reduced : reduced;
  } else if (run.to_step == 1 && (run.from_step == 0 || run.from_step == 1)) {
    for_each_vector<T>(run.count, [&](auto load, auto store) {
      const Vec<T> value = run.from_step == 0 ? Vec<T>(*from) : load(from);
      store(to, add ? load(to) + value : value);
    });
  } else {
    for (Index index = 0; index < run.count; ++index, from += run.from_step, to += run.to_step) {
      *to = add ? *to + *from : *from;
    }
  }
}

template <class T>
void move_columns(Matrix<const T> from, Index rows, const Run& run, Combine combine, Matrix<T> to) {
  for (Index row = 0; row < rows; ++row) {
    move_row(from.data + row * from.stride + run.from, run, combine,
             to.data + row * to.stride + run.to);
  }
}

}  // namespace rnnfast::RNNFAST_TARGET
