// Runs a whole stack on a GPU, forward or back through time. Both only put work in the queue.
#pragma once

#include "cuda/runtime.h"
#include "plan/shard.h"

namespace rnnfast::gpu {

// What a forward sweep leaves for BPTT. Its memory is the queue's caller's to keep.
struct Tape {
  Shard shard;
  std::vector<float*> saved;  // by pass
};

// `weights` are the parameters, end to end. The arrays are contiguous and in GPU memory; the
// batch's lengths and resets are in host memory. The tape's is the first that this allocates.
Tape forward(const Queue& queue, const Plan& plan, const float* weights, const Batch& batch,
             Arrays<float> arrays);

// Reads the gradients of the outputs, and writes the input's and the parameters'.
void backward(const Queue& queue, const Plan& plan, const float* weights, const Batch& batch,
              Arrays<float> arrays, const Tape& tape, float* gradients);

}  // namespace rnnfast::gpu
