// The large GEMMs (matrix products), through a cuBLAS that is loaded at run time.
#pragma once

#include <string>

#include "cuda/runtime.h"

namespace rnnfast::gpu {

// Throws with the dynamic loader's message on failure. Once a library has loaded, later calls do
// nothing.
void load_blas(const std::string& path);

// A row-major matrix in GPU memory.
struct GemmOperand {
  const float* data;
  Index stride;
  bool transposed;
};

// out = left × right, or out += left × right with `add`. `out` is (rows, columns), in GPU memory.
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

// Queues the GEMMs. None may read what another writes, except to add to it. Evenly spaced GEMMs of
// one shape, such as a cell's gates, go in one strided batch, because each alone would leave most
// of the GPU idle.
void gemm(const Queue& queue, std::span<const Gemm> products);

}  // namespace rnnfast::gpu
