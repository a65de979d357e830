#include "cuda/runtime.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <string>
#include <utility>

#include "cuda/per_device.h"

namespace rnnfast::gpu {
namespace {

// A destructor cannot throw, so its error is kept here and thrown by the next call.
std::atomic<cudaError_t> deferred_error{cudaSuccess};

void defer_error(cudaError_t status) {
  if (status != cudaSuccess) deferred_error = status;
}

// The driver API saves and restores a thread's context. The runtime API cannot restore the absence
// of one: selecting GPU 0 would create a context there.
struct Contexts {
  cudaError_t (*get)(void** context);  // the driver API also returns zero for success
  cudaError_t (*set)(void* context);
};

const Contexts& contexts() {
  static const Contexts found = [] {
    const auto find = [](const char* name) {
      void* function = nullptr;
      check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr),
            "loading the driver");
      if (function == nullptr) throw std::runtime_error(std::string("the driver has no ") + name);
      return function;
    };
    return Contexts{reinterpret_cast<decltype(Contexts::get)>(find("cuCtxGetCurrent")),
                    reinterpret_cast<decltype(Contexts::set)>(find("cuCtxSetCurrent"))};
  }();
  return found;
}

cudaError_t enter_device(int device, void*& before) {
  const cudaError_t status = contexts().get(&before);
  return status != cudaSuccess ? status : cudaSetDevice(device);
}

// A thread that had no context keeps that of GPU 0, which any CUDA call would have given it anyway.
void leave_device(int device, void* before) {
  if (before != nullptr || device != 0) defer_error(contexts().set(before));
}

Limits current_cap;  // guarded by the GIL

// The kernels need compute capability 8.0.
void require_recent(const cudaDeviceProp& properties, int device) {
  if (properties.major >= 8) return;
  throw std::runtime_error("cuda:" + std::to_string(device) + " (" + properties.name +
                           ") has compute capability " + std::to_string(properties.major) + "." +
                           std::to_string(properties.minor) + ", but rnnfast needs 8.0 or above");
}

Limits limits_of(int device) {
  static PerDevice<Limits> known;
  return known.get(device, [&] {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device), "reading the GPU's properties");
    require_recent(properties, device);
    return Limits{properties.multiProcessorCount,
                  static_cast<int>(properties.sharedMemPerBlockOptin),
                  static_cast<Index>(properties.totalGlobalMem)};
  });
}

Limits capped_limits_of(int device) {
  const auto capped = [](auto value, auto cap) { return cap > 0 ? std::min(value, cap) : value; };
  const Limits limits = limits_of(device);
  return {capped(limits.multiprocessors, current_cap.multiprocessors),
          capped(limits.shared_bytes, current_cap.shared_bytes),
          capped(limits.memory_bytes, current_cap.memory_bytes)};
}

// The pool is private, because changing the default pool's settings would affect the whole process.
// It is null where the GPU has no pools, as under some hypervisors.
cudaMemPool_t pool_of(int device) {
  static PerDevice<cudaMemPool_t> pools;
  return pools.get(device, [&]() -> cudaMemPool_t {
    int has_pools = 0;
    check(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, device),
          "reading the GPU's properties");
    if (has_pools == 0) return nullptr;
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    cudaMemPool_t pool = nullptr;
    check(cudaMemPoolCreate(&pool, &properties), "creating a memory pool");
    std::uint64_t max_idle_bytes = std::uint64_t{1} << 30;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &max_idle_bytes),
          "creating a memory pool");
    return pool;
  });
}

// CUDA may read the source of an asynchronous copy at any time until the copy is done. So an upload
// reads from bytes of its own, which a later upload frees once their event has passed.
struct PendingUpload {
  cudaEvent_t done = nullptr;
  std::vector<std::byte> bytes;
};
std::mutex uploads_mutex;

// The list is never destroyed, because a copy may still be running as the process exits.
std::list<PendingUpload>& pending_uploads() {
  static auto* const uploads = new std::list<PendingUpload>;
  return *uploads;
}

void free_finished_uploads() {
  std::list<PendingUpload>& uploads = pending_uploads();
  for (auto upload = uploads.begin(); upload != uploads.end();) {
    const cudaError_t status = cudaEventQuery(upload->done);
    if (status == cudaErrorNotReady) return;  // Later ones are probably not done either.
    check(status, "copying");
    cudaEvent_t done = upload->done;
    upload = uploads.erase(upload);
    check(cudaEventDestroy(done), "copying");
  }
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
  const char* hint = "";
  if (status == cudaErrorInitializationError) {
    hint = "; CUDA does not survive a fork, so start processes with 'spawn'";
  } else if (status == cudaErrorInsufficientDriver) {
    hint = "; CUDA 13 needs NVIDIA's driver 580 or later";
  }
  throw std::runtime_error(std::string("no usable NVIDIA GPU was found (") +
                           cudaGetErrorString(status) + hint + ")");
}

CurrentDevice::CurrentDevice(int device) : device_(device) {
  check(deferred_error.exchange(cudaSuccess), "cleaning up after an earlier call");
  device_count();
  check(enter_device(device, before_), "choosing the GPU");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has found the driver's functions
CurrentDevice::~CurrentDevice() { leave_device(device_, before_); }

void cap_limits(const Limits& cap) { current_cap = cap; }

Queue::Queue(int device, cudaStream_t stream, std::function<void*(Index)> allocate)
    : device(device),
      stream(stream),
      limits(capped_limits_of(device)),
      allocate_(std::move(allocate)) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &capture), "reading the stream's state");
  // Replaying a captured graph would copy the instructions from host memory that has been freed.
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

void Queue::upload_bytes(std::span<const std::byte> from, void* to) const {
  if (from.empty()) return;
  const std::scoped_lock lock(uploads_mutex);
  free_finished_uploads();
  PendingUpload upload{.bytes = {from.begin(), from.end()}};
  check(cudaEventCreateWithFlags(&upload.done, cudaEventDisableTiming), "copying");
  const PendingUpload& kept = pending_uploads().emplace_back(std::move(upload));
  copy_bytes(kept.bytes.data(), std::ssize(from), to);
  const cudaError_t status = cudaEventRecord(kept.done, stream);
  // An event that was never recorded counts as passed, so the copy must be finished now.
  if (status != cudaSuccess) wait();
  check(status, "copying");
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
  defer_error(cudaEventDestroy(event));
  check(status, "ordering streams");
}

Allocation::Allocation(int device, Index bytes, bool any_stream)
    : device_(device), any_stream_(any_stream) {
  const CurrentDevice current(device);
  if (bytes < 0 || bytes > capped_limits_of(device).memory_bytes) refuse_size();
  if (bytes == 0) return;
  cudaMemPool_t pool = pool_of(device);
  is_pooled_ = pool != nullptr;
  check(is_pooled_ ? cudaMallocFromPoolAsync(&data_, bytes, pool, nullptr)
                   : cudaMalloc(&data_, bytes),
        "allocating");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has found the driver's functions
Allocation::~Allocation() {
  if (data_ == nullptr) return;
  void* before = nullptr;
  cudaError_t status = enter_device(device_, before);
  if (status == cudaSuccess) {
    if (any_stream_ || !is_pooled_) status = cudaDeviceSynchronize();
    if (status == cudaSuccess)
      status = is_pooled_ ? cudaFreeAsync(data_, nullptr) : cudaFree(data_);
    leave_device(device_, before);
  }
  defer_error(status);
}

}  // namespace rnnfast::gpu
