// Packs matrices into the panels that `gemm` reads.
#pragma once

#include "cpu/kernels/kernels.h"
#include "simd/shuffle.h"

namespace rnnfast::RNNFAST_TARGET {

// Loads a vector from `row` at `column`, with zeros past `columns`.
template <class T>
RNNFAST_INLINE Vec<T> load_padded(const T* row, Index column, Index columns) {
  if (column + Vec<T>::kLanes <= columns) return Vec<T>::load(row + column);
  return column < columns ? Vec<T>::load_first(row + column, columns - column) : Vec<T>(0);
}

template <class T>
void pack(Matrix<const T> from, Index rows, Index columns, Matrix<T> panels) {
  // Packing a few rows at a time keeps both the reads and the writes in contiguous runs.
  constexpr Index kRun = 8;
  for (Index first = 0; first < rows; first += kRun) {
    const Index last = first + kRun < rows ? first + kRun : rows;
    T* panel = panels.data;
    for (Index column = 0; column < columns; column += kPanel<T>, panel += panels.stride) {
      for (Index row = first; row < last; ++row) {
        for (Index lane = 0; lane < kPanel<T>; lane += Vec<T>::kLanes) {
          load_padded(from.data + row * from.stride, column + lane, columns)
              .store(panel + row * kPanel<T> + lane);
        }
      }
    }
  }
}

template <class T>
void pack_transposed(Matrix<const T> from, Index rows, Index columns, Matrix<T> panels) {
  using V = Vec<T>;
  const Index padded_rows = (rows + kPanel<T> - 1) / kPanel<T> * kPanel<T>;
  for (Index row = 0; row < padded_rows; row += V::kLanes) {
    T* const panel = panels.data + row / kPanel<T> * panels.stride + row % kPanel<T>;
    for (Index column = 0; column < columns; column += V::kLanes) {
      std::array<V, V::kLanes> square;
      unroll<V::kLanes>([&](auto r) __attribute__((always_inline)) {
        square[r] =
            row + r < rows ? load_padded(from.data + (row + r) * from.stride, column, columns) : 0;
      });
      transpose(square);
      unroll<V::kLanes>([&](auto k) __attribute__((always_inline)) {
        if (column + k < columns) square[k].store(panel + (column + k) * kPanel<T>);
      });
    }
  }
}

}  // namespace rnnfast::RNNFAST_TARGET
