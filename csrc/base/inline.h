// RNNFAST_INLINE forces inlining, and under nvcc compiles a function for both host and device.
#pragma once

#ifdef __CUDACC__
#define RNNFAST_INLINE __host__ __device__ __forceinline__
#else
#define RNNFAST_INLINE [[gnu::always_inline]] inline
#endif
