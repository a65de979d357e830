// Stands in for CUDA's header, so that the GPU's sources compile and run on a CPU. It has only
// what they use.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

#define CUDART_VERSION 13000
#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

// The host API, which runtime.cpp implements.

enum cudaError_t : int {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInitializationError,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorNotReady,
  cudaErrorInvalidDevice,
  cudaErrorCooperativeLaunchTooLarge,
  cudaErrorUnknown,
};
enum cudaMemcpyKind : int { cudaMemcpyDefault };
enum cudaMemoryType : int {
  cudaMemoryTypeUnregistered,
  cudaMemoryTypeDevice,
  cudaMemoryTypeManaged
};
enum cudaStreamCaptureStatus : int { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
constexpr int cudaMemAllocationTypePinned = 1;
constexpr int cudaMemLocationTypeDevice = 1;
constexpr int cudaMemPoolAttrReleaseThreshold = 1;
constexpr int cudaDevAttrMemoryPoolsSupported = 1;
constexpr int cudaEnableDefault = 0;
constexpr int cudaEventDisableTiming = 1;
constexpr int cudaLaunchAttributeCooperative = 1;
constexpr int cudaFuncAttributeMaxDynamicSharedMemorySize = 1;

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaMemPool_t = struct CUmemPool_st*;

struct dim3 {
  constexpr explicit dim3(unsigned size = 1) noexcept : x(size) {}
  unsigned x;
};
struct cudaDeviceProp {
  const char* name;
  int multiProcessorCount;
  std::size_t sharedMemPerBlockOptin;
  std::size_t totalGlobalMem;
  int major = 9;
  int minor = 0;
  int memoryPoolsSupported = 1;
};
struct cudaMemPoolProps {
  int allocType;
  struct {
    int type;
    int id;
  } location;
};
struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
};
struct cudaLaunchAttribute {
  int id;
  struct {
    int cooperative;
  } val;
};
struct cudaLaunchConfig_t {
  dim3 gridDim{1};
  dim3 blockDim{1};
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags, void* status);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceGetAttribute(int* value, int attribute, int device);
cudaError_t cudaMalloc(void** data, std::size_t bytes);
cudaError_t cudaFree(void* data);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, int attribute, void* value);
cudaError_t cudaMallocFromPoolAsync(void** data, std::size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream);
cudaError_t cudaFreeAsync(void* data, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaEventDestroy(cudaEvent_t event);

cudaError_t emulated_reserve(const void* kernel, int shared_bytes);
cudaError_t emulated_launch(const cudaLaunchConfig_t& config, const void* kernel,
                            std::function<void()> thread);

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), int /*attribute*/, int bytes) {
  return emulated_reserve(reinterpret_cast<const void*>(kernel), bytes);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  return emulated_launch(*config, reinterpret_cast<const void*>(kernel),
                         [=] { kernel(arguments...); });
}

// The device API, which grid.cpp implements.

extern dim3 threadIdx;
extern dim3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(16) int4 {
  int x, y, z, w;
};

void __syncthreads();
void* emulated_shared_memory();
// Waits for the whole warp, and returns the value that each lane passed.
const std::uint64_t* emulated_exchange(std::uint64_t bits);
// Yields to other thread blocks, from inside a spin loop.
void emulated_spin();

template <class T>
T __shfl_sync(unsigned /*lanes*/, T value, int lane) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  std::memcpy(&value, emulated_exchange(bits) + lane, sizeof(T));
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int distance) {
  return __shfl_sync(lanes, value, static_cast<int>(threadIdx.x % 32) ^ distance);
}

inline unsigned __ballot_sync(unsigned /*lanes*/, bool vote) {
  const std::uint64_t* const votes = emulated_exchange(vote ? 1 : 0);
  unsigned all = 0;
  for (int lane = 0; lane < 32; ++lane) all |= static_cast<unsigned>(votes[lane]) << lane;
  return all;
}

using std::max;
using std::min;
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline void atomicMax(unsigned long long* at, unsigned long long x) { *at = max(*at, x); }
inline void atomicMin(unsigned long long* at, unsigned long long x) { *at = min(*at, x); }
