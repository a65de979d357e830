// The kernels that write something the shape of a parameter.
#pragma once

#include "cuda/kernels/interpreter.h"

namespace rnnfast::gpu {

// to += the sum of the rows, each times its row of `factor` if there is one.
struct ColumnSum {
  View rows;
  View factor;
  float* to;
  int width;
};

// `sums` is in GPU memory, and none is wider than `widest`.
void add_column_sums(const Queue& queue, const ColumnSum* sums, Index count, Index widest,
                     Index rows);

// to = from * the mask, for contiguous matrices.
void drop(const Queue& queue, const float* from, Index rows, Index width, const Mask& mask,
          std::uint64_t seed, float* to);

}  // namespace rnnfast::gpu
