// The emulated GPUs: their memory and streams, and the controls and counters that tests use.
//
// Work on the default stream is deferred until the host synchronises, which exposes a missing wait
// or an early free. Other streams belong to the tests' stand-ins for CuPy and torch. Those run
// their own work immediately, so work on their streams is immediate too.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <map>
#include <mutex>
#include <vector>

#define EMULATOR_EXPORT extern "C" [[gnu::visibility("default")]]

namespace emulator {

// The GPUs differ in size, so that small tests split their work in every way that large inputs do
// on a real GPU.
inline constexpr std::array kDevices{
    cudaDeviceProp{"emulated, roomy", 3, 96 << 10, 1 << 30},
    cudaDeviceProp{"emulated, cramped", 5, 16 << 10, 16 << 20},
    cudaDeviceProp{"emulated, tiny", 2, 12 << 10, 4 << 20},
    cudaDeviceProp{"emulated, the size of an H100", 132, 227 << 10, std::size_t{80} << 30},
    cudaDeviceProp{"emulated, without pools", 3, 96 << 10, 1 << 30, 8, 0, 0},
    cudaDeviceProp{"emulated, old", 3, 48 << 10, 1 << 30, 7, 5},
};

// Python mirrors this struct in tests/helpers/gpu_backend.py, so keep the two in step.
struct Controls {
  std::int64_t failing_call = -1;  // counts down; the call that finds 0 fails
  std::int64_t capturing = 0;
  std::int64_t launches = 0;  // counts kernels and cuBLAS calls
  std::int64_t cooperative_launches = 0;
  std::int64_t largest_batch = 0;  // the most GEMMs in one cuBLAS call
  std::int64_t bytes_to_host = 0;
  std::int64_t bytes_from_host = 0;
  std::int64_t bytes_in_use = 0;
  std::int64_t streams_used = 0;     // a bit for each stream handle
  std::int64_t streams_waiting = 0;  // a bit for each stream that has waited for another
};

struct Region {
  std::size_t bytes;
  int device;
};

struct Machine {
  std::recursive_mutex mutex;
  Controls controls;
  std::map<const std::byte*, Region> regions;
  std::map<const void*, std::size_t> reserved_shared_bytes;  // by kernel
  std::vector<std::function<void()>> waiting;

  // Returns the GPU that holds all these bytes, or -1.
  [[nodiscard]] int device_of(const void* address, std::size_t bytes = 1) const;
  void submit(cudaStream_t stream, std::function<void()> work);
  void finish();
};

Machine& machine();
// The current device is -1 in a thread that has no context.
int& current_device();

// Runs one API call, unless it is the one that a test has chosen to fail.
template <class Status, class Body>
Status call(Status failure, const Body& body) {
  const std::scoped_lock lock(machine().mutex);
  std::int64_t& countdown = machine().controls.failing_call;
  return countdown >= 0 && countdown-- == 0 ? failure : body(machine());
}

}  // namespace emulator
