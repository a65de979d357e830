// Emulates the CUDA runtime API, and refuses the requests that the real one refuses.
#include <cstdlib>
#include <utility>

#include "grid.h"
#include "machine.h"

using emulator::current_device;
using emulator::kDevices;
using emulator::Machine;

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

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* /*event*/, unsigned /*flags*/) {
  return do_nothing();
}
cudaError_t cudaEventRecord(cudaEvent_t /*event*/, cudaStream_t /*stream*/) { return do_nothing(); }
cudaError_t cudaEventDestroy(cudaEvent_t /*event*/) { return do_nothing(); }

cudaError_t cudaMemPoolCreate(cudaMemPool_t* /*pool*/, const cudaMemPoolProps* /*properties*/) {
  return do_nothing();
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, int /*attribute*/, void* /*value*/) {
  return do_nothing();
}

cudaError_t cudaMallocFromPoolAsync(void** data, std::size_t bytes, cudaMemPool_t /*pool*/,
                                    cudaStream_t /*stream*/) {
  return call([&](Machine& machine) {
    if (bytes > kDevices[current_device()].totalGlobalMem) return cudaErrorMemoryAllocation;
    *data = std::memset(std::malloc(bytes), 0xFF, bytes);  // all bits set is NaN
    machine.regions[static_cast<std::byte*>(*data)] = {bytes, current_device()};
    machine.controls.bytes_in_use += static_cast<std::int64_t>(bytes);
    return cudaSuccess;
  });
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t /*stream*/) {
  return call([&](Machine& machine) {
    const auto region = machine.regions.extract(static_cast<std::byte*>(data));
    if (region.empty()) return cudaErrorInvalidValue;
    const std::size_t bytes = region.mapped().bytes;
    machine.controls.bytes_in_use -= static_cast<std::int64_t>(bytes);
    machine.waiting.emplace_back([=] { std::free(data); });
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return call([&](Machine& machine) {
    const bool from_host = machine.device_of(from, bytes) != current_device();
    const bool to_host = machine.device_of(to, bytes) != current_device();
    if (from_host && to_host) return cudaErrorInvalidValue;
    if (to_host) machine.controls.bytes_to_host += static_cast<std::int64_t>(bytes);
    if (!from_host) {
      machine.submit(stream, [=] { std::memcpy(to, from, bytes); });
      return cudaSuccess;
    }
    // Pageable memory is staged before the call returns.
    machine.controls.bytes_from_host += static_cast<std::int64_t>(bytes);
    const auto* const first = static_cast<const std::byte*>(from);
    machine.submit(stream, [to, staged = std::vector(first, first + bytes)] {
      std::memcpy(to, staged.data(), staged.size());
    });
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
