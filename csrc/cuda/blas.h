// The large products, through a cuBLAS that is loaded at run time.
#pragma once

#include <string>

#include "cuda/runtime.h"

namespace rnnfast::gpu {

// Throws with the loader's reason. The first library that loads stays.
void load_blas(const std::string& path);

// Row-major.
struct GemmOperand {
  const float* data;
  Index stride;
  bool transposed;
};

// out (rows × columns) = left × right, plus itself with `add`.
struct Gemm {
  GemmOperand left;
  GemmOperand right;
  float* out;
  Index out_stride;
  Index rows;
  Index columns;
  Index depth;
  bool add;
};

// None may read what another writes, except to add to it. Evenly spaced products of one shape, as
// a cell's gates are, go in one call: each alone would leave most of the GPU idle.
void gemm(const Queue& queue, std::span<const Gemm> products);

}  // namespace rnnfast::gpu
