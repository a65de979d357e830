// The GPU driver: runs a whole stack's plan, forward or back through time. Both functions queue
// their work and return without waiting for it.
#pragma once

#include "cuda/runtime.h"
#include "plan/shard.h"

namespace rnnfast::gpu {

// What a forward sweep saves for BPTT. The caller must keep its GPU memory alive until then.
struct Tape {
  Shard shard;
  std::vector<float*> saved;  // each pass's Area::kSaved
};

// `weights` holds the parameters, concatenated as in `parameter_starts`. It and the arrays are
// contiguous and in GPU memory; the batch's lengths and resets are in host memory. The first
// allocation that this makes from the queue is the tape's memory.
Tape forward(const Queue& queue, const Plan& plan, const float* weights, const Batch& batch,
             Arrays<float> arrays);

// Reads the gradients of the outputs, and writes the gradient of the input. `gradients` receives
// the parameters' gradients, laid out as `weights`.
void backward(const Queue& queue, const Plan& plan, const float* weights, const Batch& batch,
              Arrays<float> arrays, const Tape& tape, float* gradients);

}  // namespace rnnfast::gpu
