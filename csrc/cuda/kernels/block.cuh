// What all CUDA kernels share: thread indices, shared memory, warp reductions and launching.
#pragma once

#include "cuda/runtime.h"

namespace rnnfast::gpu {

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xFFFFFFFF;

__device__ inline int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ inline int thread_count() { return static_cast<int>(blockDim.x); }
__device__ inline int block_index() { return static_cast<int>(blockIdx.x); }
__device__ inline int lane_index() { return thread_index() % kWarp; }
__device__ inline int warp_index() { return thread_index() / kWarp; }
__device__ inline int warp_count() { return thread_count() / kWarp; }

template <class T>
__device__ T* shared_memory() {
#ifdef __CUDACC__
  extern __shared__ float4 memory[];
  return reinterpret_cast<T*>(memory);
#else
  return static_cast<T*>(emulated_shared_memory());
#endif
}

// Returns the sum over the warp, with the same bits in every lane.
template <class T>
__device__ T warp_sum(T value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kWholeWarp, value, distance);
  }
  return value;
}

struct Grid {
  Index blocks;
  int threads;
  std::size_t shared_bytes = 0;
  bool cooperative = false;  // all blocks are resident at once, so they can wait for each other
};

template <class... Parameters, class... Arguments>
void launch_kernel(const Queue& queue, void (*kernel)(Parameters...), Grid grid,
                   const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT32_MAX) throw std::invalid_argument("the arrays are too large for one call");
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = queue.stream;
  config.attrs = &cooperative;
  config.numAttrs = grid.cooperative ? 1 : 0;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

}  // namespace rnnfast::gpu
