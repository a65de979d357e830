// Emulates the CUDA runtime API, and refuses the requests that the real one refuses.
#include <cstdlib>
#include <memory>
#include <utility>

#include "grid.h"
#include "machine.h"

using emulator::current_device;
using emulator::kDevices;
using emulator::Machine;

struct CUevent_st {
  std::shared_ptr<bool> has_passed = std::make_shared<bool>(true);
};
struct CUmemPool_st {};

namespace {

constexpr std::size_t kUnreservedSharedBytes = 48 << 10;

// `body` returns either a cudaError_t or void.
template <class Body>
cudaError_t call(const Body& body) {
  return emulator::call(cudaErrorUnknown, [&](Machine& machine) {
    if constexpr (std::is_void_v<decltype(body(machine))>) {
      body(machine);
      return cudaSuccess;
    } else {
      return body(machine);
    }
  });
}

cudaError_t do_nothing() {
  return call([](Machine&) {});
}

bool exists(int device) { return device >= 0 && device < std::ssize(kDevices); }

// The address of a GPU's properties serves as its context handle.
cudaError_t get_context(const cudaDeviceProp** context) {
  return call([&](Machine&) {
    *context = exists(current_device()) ? &kDevices[current_device()] : nullptr;
  });
}

cudaError_t set_context(const cudaDeviceProp* context) {
  return call([&](Machine&) {
    current_device() = context == nullptr ? -1 : static_cast<int>(context - kDevices.data());
  });
}

}  // namespace

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorUnknown ? "an injected fault" : "an invalid request";
}

cudaError_t cudaGetDeviceCount(int* count) {
  return call([&](Machine&) { *count = kDevices.size(); });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             void* /*status*/) {
  return call([&](Machine&) {
    *function = nullptr;
    if (std::strcmp(name, "cuCtxGetCurrent") == 0) *function = reinterpret_cast<void*>(get_context);
    if (std::strcmp(name, "cuCtxSetCurrent") == 0) *function = reinterpret_cast<void*>(set_context);
  });
}

cudaError_t cudaSetDevice(int device) {
  if (!exists(device)) return cudaErrorInvalidDevice;
  return call([&](Machine&) { current_device() = device; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (!exists(device)) return cudaErrorInvalidDevice;
  return call([&](Machine&) { *properties = kDevices[device]; });
}

cudaError_t cudaDeviceSynchronize() {
  return call([](Machine& machine) { machine.finish(); });
}

// Queued work is finished even if this call is chosen to fail.
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::scoped_lock lock(emulator::machine().mutex);
  if (stream == nullptr) emulator::machine().finish();
  return do_nothing();
}

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  return call([&](const Machine& machine) {
    *status = static_cast<cudaStreamCaptureStatus>(machine.controls.capturing);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t /*event*/, unsigned /*flags*/) {
  return call([&](Machine& machine) {
    machine.controls.streams_waiting |= std::int64_t{1} << reinterpret_cast<std::uintptr_t>(stream);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return call([&](Machine&) { *event = new CUevent_st; });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&](Machine& machine) {
    // Other streams' work is immediate.
    if (stream != nullptr) return;
    *event->has_passed = false;
    machine.waiting.emplace_back([has_passed = event->has_passed] { *has_passed = true; });
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return call([&](Machine&) { return *event->has_passed ? cudaSuccess : cudaErrorNotReady; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call([&](Machine&) { delete event; });
}

cudaError_t cudaDeviceGetAttribute(int* value, int /*attribute*/, int device) {
  return call([&](Machine&) { *value = kDevices.at(device).memoryPoolsSupported; });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  if (kDevices.at(properties->location.id).memoryPoolsSupported == 0) return cudaErrorInvalidValue;
  static CUmemPool_st only;
  return call([&](Machine&) { *pool = &only; });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, int /*attribute*/, void* /*value*/) {
  return do_nothing();
}

cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  return call([&](Machine& machine) {
    if (bytes > kDevices[current_device()].totalGlobalMem) return cudaErrorMemoryAllocation;
    *data = std::memset(std::malloc(bytes), 0xFF, bytes);  // all bits set is NaN
    machine.regions[static_cast<std::byte*>(*data)] = {bytes, current_device()};
    machine.controls.bytes_in_use += static_cast<std::int64_t>(bytes);
    return cudaSuccess;
  });
}

cudaError_t cudaFree(void* data) {
  return call([&](Machine& machine) {
    const auto region = machine.regions.extract(static_cast<std::byte*>(data));
    if (region.empty()) return cudaErrorInvalidValue;
    const std::size_t bytes = region.mapped().bytes;
    machine.controls.bytes_in_use -= static_cast<std::int64_t>(bytes);
    machine.waiting.emplace_back([=] { std::free(data); });
    return cudaSuccess;
  });
}

cudaError_t cudaMallocFromPoolAsync(void** data, std::size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t /*stream*/) {
  return pool == nullptr ? cudaErrorInvalidValue : cudaMalloc(data, bytes);
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t /*stream*/) {
  const bool has_pools = kDevices[current_device()].memoryPoolsSupported != 0;
  return has_pools ? cudaFree(data) : cudaErrorInvalidValue;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return call([&](Machine& machine) {
    const bool from_host = machine.device_of(from, bytes) != current_device();
    const bool to_host = machine.device_of(to, bytes) != current_device();
    if (from_host && to_host) return cudaErrorInvalidValue;
    if (to_host) machine.controls.bytes_to_host += static_cast<std::int64_t>(bytes);
    if (from_host) machine.controls.bytes_from_host += static_cast<std::int64_t>(bytes);
    // Host memory is read only when the copy runs, as CUDA allows, which exposes an early free.
    machine.submit(stream, [=] { std::memcpy(to, from, bytes); });
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return call([&](Machine& machine) {
    if (machine.device_of(to, bytes) != current_device()) return cudaErrorInvalidValue;
    machine.submit(stream, [=] { std::memset(to, value, bytes); });
    return cudaSuccess;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return call([&](const Machine& machine) {
    const int device = machine.device_of(address);
    *attributes = {device < 0 ? cudaMemoryTypeUnregistered : cudaMemoryTypeDevice, device};
  });
}

cudaError_t emulated_reserve(const void* kernel, int shared_bytes) {
  return call([&](Machine& machine) { machine.reserved_shared_bytes[kernel] = shared_bytes; });
}

cudaError_t emulated_launch(const cudaLaunchConfig_t& config, const void* kernel,
                            std::function<void()> thread) {
  const emulator::GridShape shape{config.gridDim.x, config.blockDim.x, config.dynamicSmemBytes,
                                  config.numAttrs > 0 && config.attrs->val.cooperative != 0};
  return call([&](Machine& machine) {
    const cudaDeviceProp& device = kDevices[current_device()];
    const std::size_t reserved = machine.reserved_shared_bytes[kernel];
    const std::size_t max_shared = reserved > 0 ? reserved : kUnreservedSharedBytes;
    if (shape.blocks == 0 || shape.threads == 0 || shape.threads > 1024 ||
        shape.threads % 32 != 0 || shape.shared_bytes > max_shared) {
      return cudaErrorInvalidValue;
    }
    if (shape.cooperative && std::cmp_greater(shape.blocks, device.multiProcessorCount)) {
      return cudaErrorCooperativeLaunchTooLarge;
    }
    ++machine.controls.launches;
    machine.controls.cooperative_launches += shape.cooperative ? 1 : 0;
    machine.submit(config.stream,
                   [shape, thread = std::move(thread)] { emulator::run_grid(shape, thread); });
    return cudaSuccess;
  });
}
