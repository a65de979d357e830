// The GEMMs inside a time step. They have few rows and columns but a large depth, so the lanes of a
// warp split the depth, and each lane accumulates a tile of 32 results in registers. With hundreds
// of rows for each team, a tiled GEMM should be faster.
#pragma once

#include "cuda/kernels/chunk.cuh"

namespace rnnfast::gpu {

// Copies the thread block's columns of a matrix to block memory, as (columns / 4, depth, 4)
// with zero padding.
__device__ inline void load_weights(const ChunkContext& chunk, const PartialProduct& product) {
  const int columns = chunk.column_count(product.columns);
  const Index first = chunk.first_column(product.columns);
  float* to = chunk.block_memory(product.weights);
  for (int quad = 0; quad < columns; quad += kQuad, to += kQuad * Index{product.depth}) {
    for (int index = thread_index(); index < kQuad * product.depth; index += thread_count()) {
      const Index column = first + quad + index % kQuad;
      to[index] = column >= product.begin && column < product.end
                      ? product.matrix[(column - product.begin) * product.column_stride +
                                       index / kQuad * product.depth_stride]
                      : 0;
    }
  }
}

// Returns, in lane i, the warp's total of sums[i]. It takes 31 shuffles, where 32 separate
// reductions would take 160.
template <int kHalf = kWarp / 2>
__device__ __forceinline__ float warp_reduce_scatter(std::array<float, kWarp>& sums) {
  const bool is_upper = (lane_index() & kHalf) != 0;
#pragma unroll
  for (int index = 0; index < kHalf; ++index) {
    const float low = sums[index];
    const float high = sums[index + kHalf];
    sums[index] =
        (is_upper ? high : low) + __shfl_xor_sync(kWholeWarp, is_upper ? low : high, kHalf);
  }
  if constexpr (kHalf > 1) return warp_reduce_scatter<kHalf / 2>(sums);
  return sums[0];
}

template <int kRows>
__device__ __forceinline__ void gemm_tile(const ChunkContext& chunk, const PartialProduct& product,
                                          int first_row, int first_column) {
  constexpr int kColumns = kWarp / kRows;
  const int rows = min(kRows, chunk.rows - first_row);
  const int columns = min(kColumns, chunk.column_count(product.columns) - first_column);
  const int depth = product.depth;
  const int stride = product.operand.stride;
  const float* const operand = chunk.at(product.operand, first_row);
  const auto* const weights = reinterpret_cast<const float4*>(chunk.block_memory(product.weights) +
                                                              Index{first_column} * depth);
  std::array<float, kWarp> sums{};
#pragma unroll(kRows == 1 ? 1 : 4)
  for (int k = lane_index(); k < depth; k += kWarp) {
    std::array<float, kRows> values;
    // Rows past the end repeat the last row, which is cheaper than a branch.
#pragma unroll
    for (int row = 0; row < kRows; ++row) values[row] = operand[min(row, rows - 1) * stride + k];
#pragma unroll
    for (int column = 0; column < kColumns; column += kQuad) {
      if (column >= columns) continue;
      const float4 quad = weights[column / kQuad * depth + k];
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const int at = row * kColumns + column;
        sums[at] = fmaf(values[row], quad.x, sums[at]);
        sums[at + 1] = fmaf(values[row], quad.y, sums[at + 1]);
        sums[at + 2] = fmaf(values[row], quad.z, sums[at + 2]);
        sums[at + 3] = fmaf(values[row], quad.w, sums[at + 3]);
      }
    }
  }
  const float total = warp_reduce_scatter(sums);
  const int row = lane_index() / kColumns;
  const int column = lane_index() % kColumns;
  if (row < rows && column < columns) {
    chunk.results()[product.result + Index{first_row + row} * product.columns.own + first_column +
                    column] = total;
  }
}

// Distributes the tiles of all the products over the warps, round-robin.
template <int kRows>
__device__ __forceinline__ void gemm_all(const ChunkContext& chunk, const PartialProduct* product,
                                         const PartialProduct* end) {
  constexpr int kColumns = kWarp / kRows;
  const int row_tiles = (chunk.rows + kRows - 1) / kRows;
  for (int tile = warp_index(); product != end; ++product) {
    const int tiles = (chunk.column_count(product->columns) + kColumns - 1) / kColumns * row_tiles;
    for (; tile < tiles; tile += warp_count()) {
      gemm_tile<kRows>(chunk, *product, tile % row_tiles * kRows, tile / row_tiles * kColumns);
    }
    tile -= tiles;
  }
}

}  // namespace rnnfast::gpu
