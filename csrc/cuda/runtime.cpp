#include "cuda/runtime.h"

#include <atomic>
#include <string>
#include <utility>

#include "cuda/per_device.h"

namespace rnnfast::gpu {
namespace {

// A destructor cannot throw, so its failure waits here for the next call.
std::atomic<cudaError_t> unreported{cudaSuccess};

bool succeeded(cudaError_t status) {
  if (status != cudaSuccess) unreported = status;
  return status == cudaSuccess;
}

Limits limits_of(int device) {
  static PerDevice<Limits> known;
  return known.get(device, [&] {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device), "reading the GPU's properties");
    return Limits{properties.multiProcessorCount,
                  static_cast<int>(properties.sharedMemPerBlockOptin),
                  static_cast<Index>(properties.totalGlobalMem)};
  });
}

// A pool of our own, as the default one's settings belong to the whole process.
cudaMemPool_t pool_of(int device) {
  static PerDevice<cudaMemPool_t> pools;
  return pools.get(device, [&] {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    cudaMemPool_t pool = nullptr;
    check(cudaMemPoolCreate(&pool, &properties), "creating a memory pool");
    std::uint64_t most_idle_bytes = std::uint64_t{1} << 30;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &most_idle_bytes),
          "creating a memory pool");
    return pool;
  });
}

[[noreturn]] void refuse_size() {
  throw OutOfMemory(
      "the request does not fit in the GPU's memory: use fewer steps or rows, or a smaller model");
}

}  // namespace

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  if (status == cudaErrorMemoryAllocation) refuse_size();
  throw std::runtime_error(std::string("CUDA failed while ") + doing + ": " +
                           cudaGetErrorString(status));
}

int device_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return count;
  const char* const hint = status == cudaErrorInitializationError
                               ? "; CUDA does not survive a fork, so start processes with 'spawn'"
                               : "";
  throw std::runtime_error(std::string("no usable NVIDIA GPU was found (") +
                           cudaGetErrorString(status) + hint + ")");
}

CurrentDevice::CurrentDevice(int device) : device_(device) {
  check(unreported.exchange(cudaSuccess), "cleaning up after an earlier call");
  device_count();
  check(cudaGetDevice(&before_), "choosing the GPU");
  // Even for the same GPU: cuBLAS needs its context to be current in a new thread.
  check(cudaSetDevice(device), "choosing the GPU");
}

CurrentDevice::~CurrentDevice() {
  if (before_ != device_) succeeded(cudaSetDevice(before_));
}

Queue::Queue(int device, cudaStream_t stream, std::function<void*(Index)> allocate)
    : device(device), stream(stream), limits(limits_of(device)), allocate_(std::move(allocate)) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &capture), "reading the stream's state");
  // A replay would copy each call's instructions from host memory that is long gone.
  if (capture != cudaStreamCaptureStatusNone) {
    throw std::runtime_error("rnnfast cannot be captured in a CUDA graph: call it outside");
  }
}

Index Queue::bytes_of(Index rows, Index columns, Index element_bytes) {
  Index bytes = 0;
  if (__builtin_mul_overflow(rows, columns, &bytes) ||
      __builtin_mul_overflow(bytes, element_bytes, &bytes)) {
    refuse_size();
  }
  return bytes;
}

void Queue::copy_bytes(const void* from, Index bytes, void* to) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying");
}

void Queue::fill_bytes(void* to, Index bytes, int value) const {
  if (bytes > 0) check(cudaMemsetAsync(to, value, bytes, stream), "clearing memory");
}

void Queue::wait() const { check(cudaStreamSynchronize(stream), "running kernels"); }

void Queue::require_own(const void* address, const char* name) const {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "locating an array");
  if (attributes.type != cudaMemoryTypeManaged &&
      (attributes.type != cudaMemoryTypeDevice || attributes.device != device)) {
    throw std::invalid_argument(std::string(name) +
                                " is not in the memory of cuda:" + std::to_string(device));
  }
}

void order_streams(int device, cudaStream_t earlier, cudaStream_t later) {
  const CurrentDevice current(device);
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "ordering streams");
  cudaError_t status = cudaEventRecord(event, earlier);
  if (status == cudaSuccess) status = cudaStreamWaitEvent(later, event, 0);
  succeeded(cudaEventDestroy(event));
  check(status, "ordering streams");
}

Allocation::Allocation(int device, Index bytes, bool any_stream)
    : device_(device), any_stream_(any_stream) {
  const CurrentDevice current(device);
  if (bytes < 0) refuse_size();
  if (bytes > 0)
    check(cudaMallocFromPoolAsync(&data_, bytes, pool_of(device), nullptr), "allocating");
}

Allocation::~Allocation() {
  int before = 0;
  if (data_ == nullptr || !succeeded(cudaGetDevice(&before))) return;
  if (!succeeded(cudaSetDevice(device_))) return;
  if (!any_stream_ || succeeded(cudaDeviceSynchronize())) succeeded(cudaFreeAsync(data_, nullptr));
  if (before != device_) succeeded(cudaSetDevice(before));
}

}  // namespace rnnfast::gpu
