// GEMM with bfloat16 operands and float32 accumulation.
#pragma once

#include "cpu/kernels/one_row.h"
#include "cpu/kernels/pack.h"
#include "simd/narrow.h"

namespace rnnfast::RNNFAST_TARGET {

// Without native instructions, operands are rounded to bfloat16 but stored as float32, and go
// through the float32 GEMM. The product of two such values is exact.
inline void widened_columns(Matrix<const float> from, Index rows, Index columns, Matrix<float> to) {
  for (Index row = 0; row < rows; ++row) {
    for_each_vector<float>(columns, [&](auto load, auto store) {
      store(to.data + row * to.stride,
            floats_of(round_to_bfloat16(load(from.data + row * from.stride))));
    });
  }
}

inline void widened_rows(Matrix<const float> from, Index rows, Index /*width*/, Index first,
                         Index count, Matrix<float> to) {
  widened_columns({from.data + first, from.stride}, rows, count, to);
}

constexpr GemmKernels<float> kWidenedBfloat16{
    .multiply = gemm<FullPrecision<float>>,
    .multiply_strips = kStripProducts<FullPrecision<float>>,
    .narrow_left = widened_rows,
    .narrow_right = widened_rows,
    .narrow_columns = widened_columns};

#ifdef __AVX512F__
struct Bfloat16Pairs : FullPrecision<float> {
  RNNFAST_INLINE static Sum add(Sum sum, const float* left, Vec<float> right) {
    return native_bfloat16_dot(sum, broadcast_word(left), words_of(right));
  }
};

inline void paired_rows(Matrix<const float> from, Index rows, Index /*width*/, Index first,
                        Index count, Matrix<float> to) {
  constexpr Index kLanes = Vec<float>::kLanes;
  for (Index row = 0; row < rows; ++row) {
    const float* const values = from.data + row * from.stride + first;
    for (Index column = 0; column < count; column += 2 * kLanes) {
      floats_of(native_bfloat16_pairs(load_padded(values, column, count),
                                      load_padded(values, column + kLanes, count)))
          .store(to.data + row * to.stride + column / 2);
    }
  }
}

inline void paired_columns(Matrix<const float> from, Index rows, Index columns, Matrix<float> to) {
  for (Index row = 0; row < rows; row += 2) {
    const float* const even = from.data + row * from.stride;
    for_each_vector<float>(columns, [&](auto load, auto store) {
      const Words odd = row + 1 < rows ? round_to_bfloat16(load(even + from.stride)) : Words{};
      store(to.data + row / 2 * to.stride, floats_of(round_to_bfloat16(load(even)) >> 16 | odd));
    });
  }
}

constexpr GemmKernels<float> kNativeBfloat16{.multiply = gemm<Bfloat16Pairs>,
                                             .multiply_strips = kStripProducts<Bfloat16Pairs>,
                                             .per_word = 2,
                                             .narrow_left = paired_rows,
                                             .narrow_right = paired_rows,
                                             .narrow_columns = paired_columns};
#else
constexpr GemmKernels<float> kNativeBfloat16 = kWidenedBfloat16;
#endif

}  // namespace rnnfast::RNNFAST_TARGET
