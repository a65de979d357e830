// The CUDA kernels whose results have the shape of a parameter: vector gradients and weight
// dropout.
#pragma once

#include "cuda/kernels/interpreter.h"

namespace rnnfast::gpu {

// Adds the sum of the rows to `to`, which is (width). If `factor` is present, each row is first
// multiplied elementwise by its row of `factor`.
struct ColumnSum {
  View rows;
  View factor;
  float* to;
  int width;
};

// `sums` points to `count` entries in GPU memory, none wider than `widest`.
void add_column_sums(const Queue& queue, const ColumnSum* sums, Index count, Index widest,
                     Index rows);

// Writes `from` times the mask to `to`. Both are contiguous (rows, width) matrices in GPU memory.
void drop(const Queue& queue, const float* from, Index rows, Index width, const Mask& mask,
          std::uint64_t seed, float* to);

}  // namespace rnnfast::gpu
