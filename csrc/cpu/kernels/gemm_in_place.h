// The matrix product on weights that are not packed, for calls too short to repay packing them.
//
// A square of weights, one vector on each side, is transposed in registers and then used for
// several rows. Each output is therefore summed in the order of `gemm`, and has the same bits.
#pragma once

#include "cpu/kernels/pack.h"

namespace rnnfast::RNNFAST_TARGET {

// Vector d holds the weights of adjacent outputs at depth k + d.
template <class T>
using Square = std::array<Vec<T>, Vec<T>::kLanes>;

// Loads a square that lies wholly within the matrix.
template <class T>
RNNFAST_INLINE Square<T> load_square(const T* first, Index stride) {
  Square<T> square;
  unroll<Vec<T>::kLanes>([&](auto line) __attribute__((always_inline)) {
    square[line] = Vec<T>::load(first + line % 2 * stride);
    if constexpr (line % 2 == 1) {
      first += 2 * stride;
      // Otherwise the compiler keeps a pointer for each line, and runs out of registers.
      asm("" : "+r"(first));
    }
  });
  return square;
}

// Loads the square at this output and depth. What lies outside the matrix is zero, and is not read.
template <class T>
[[gnu::noinline]] Square<T> load_edge(const InPlaceFactor<T>& factor, Index output, Index outputs,
                                      Index k) {
  const auto [data, stride] = factor.weights;
  const bool by_output = !factor.is_transposed;
  const T* const first = data + (by_output ? output * stride + k : k * stride + output);
  const Index lines = by_output ? outputs - output : factor.depth - k;
  const Index length = by_output ? factor.depth - k : outputs - output;
  Square<T> square;
  for (int line = 0; line < Vec<T>::kLanes; ++line) {
    square[line] = line < lines ? load_padded(first + line * stride, 0, length) : 0;
  }
  if (by_output) transpose(square);
  return square;
}

// Adds the products of the whole squares to `sums`, and returns the depth that they cover.
template <bool kIsTransposed, int kRows, class T>
RNNFAST_INLINE Index add_squares(const InPlaceFactor<T>& factor, Index output,
                                 const std::array<const T*, kRows>& left,
                                 std::array<Vec<T>, kRows>& sums) {
  constexpr int kLanes = Vec<T>::kLanes;
  const auto [data, stride] = factor.weights;
  Index k = 0;
  for (; k + kLanes <= factor.depth; k += kLanes) {
    Square<T> square =
        load_square(data + (kIsTransposed ? k * stride + output : output * stride + k), stride);
    if constexpr (!kIsTransposed) transpose(square);
    unroll<kLanes * kRows>([&](auto index) __attribute__((always_inline)) {
      constexpr int kRow = index % kRows;
      sums[kRow] = multiply_add(left[kRow][k + index / kRows], square[index / kRows], sums[kRow]);
    });
  }
  return k;
}

// Computes one vector of outputs for `rows` rows, which may be fewer than kRows.
template <int kRows, class T>
void in_place_tile(const InPlaceArgs<T>& args, Index output, Index first_row, Index rows) {
  using V = Vec<T>;
  std::array<V, kRows> sums;
  unroll<kRows>([&](auto row) __attribute__((always_inline)) { sums[row] = 0; });
  for (int index = 0; index < args.factor_count; ++index) {
    const InPlaceFactor<T>& factor = args.factors[index];
    std::array<const T*, kRows> left;
    unroll<kRows>([&](auto row) __attribute__((always_inline)) {
      left[row] = factor.left.data + (first_row + (row < rows ? row : 0)) * factor.left.stride;
    });
    Index k = 0;
    if (output + V::kLanes <= args.columns) {
      k = factor.is_transposed ? add_squares<true, kRows>(factor, output, left, sums)
                               : add_squares<false, kRows>(factor, output, left, sums);
    }
    while (k < factor.depth) {
      const Square<T> square = load_edge(factor, output, args.columns, k);
      for (int line = 0; line < V::kLanes && k < factor.depth; ++line, ++k) {
        unroll<kRows>([&](auto row) __attribute__((always_inline)) {
          sums[row] = multiply_add(left[row][k], square[line], sums[row]);
        });
      }
    }
  }
  unroll<kRows>([&](auto index) __attribute__((always_inline)) {
    if (index >= rows) return;
    const Index row = first_row + index;
    V sum = sums[index];
    if (args.addend.data != nullptr)
      sum = sum + V::load(args.addend.data + row * args.addend.stride + output);
    sum.store(args.out.data + row * args.out.stride + output);
  });
}

template <class T>
void gemm_in_place(const InPlaceArgs<T>& args) {
  // This many sums fit in registers beside a square.
  constexpr int kMaxRows = kRegisters / 4;
  for (Index output = 0; output < args.columns; output += Vec<T>::kLanes) {
    for (Index row = 0; row < args.rows; row += kMaxRows) {
      const Index rows = args.rows - row;
      if (rows == 1) {
        in_place_tile<1>(args, output, row, rows);
      } else if (rows <= kMaxRows / 2) {
        in_place_tile<kMaxRows / 2>(args, output, row, rows);
      } else {
        in_place_tile<kMaxRows>(args, output, row, rows);
      }
    }
  }
}

}  // namespace rnnfast::RNNFAST_TARGET
