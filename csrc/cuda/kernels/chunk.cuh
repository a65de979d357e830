// Locates a thread block's data while it runs one phase on a chunk of rows: its rows, its columns
// and its block memory.
#pragma once

#include "cuda/kernels/block.cuh"
#include "cuda/kernels/interpreter.h"

namespace rnnfast::gpu {

struct ChunkContext {
  const InterpreterArgs& args;
  int rank;            // the thread block's index in its team
  int step_start = 0;  // the step's first row in a kBlock buffer
  int previous_start = 0;
  int first_row = 0;  // the chunk's first row, within the step
  int rows = 0;

  // `row` counts from the start of the chunk.
  [[nodiscard]] __device__ float* at(const View& view, int row, int column = 0) const {
    int base = view.rows == Rows::kBlock ? step_start : 0;
    if (view.rows == Rows::kPrevious) base = previous_start;
    return view.data + Index{base + first_row + row} * view.stride + column;
  }
  [[nodiscard]] __device__ const RowInfo& row_info(int row) const {
    return args.row_infos[step_start + first_row + row];
  }

  [[nodiscard]] __device__ int first_column(Columns columns) const { return rank * columns.own; }
  [[nodiscard]] __device__ int column_count(Columns columns) const {
    return max(0, min(columns.own, columns.width - first_column(columns)));
  }

  [[nodiscard]] __device__ float* block_memory(BlockMemoryOffset offset) const {
    if (offset >= 0) return shared_memory<float>() + offset;
    return args.overflow + block_index() * args.overflow_size + ~offset;
  }
  [[nodiscard]] __device__ float* results() const { return block_memory(args.results); }
};

}  // namespace rnnfast::gpu
