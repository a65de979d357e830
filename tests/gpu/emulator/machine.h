// The emulated GPUs: their memory and streams, and what the tests can set and count.
//
// Work on the default stream waits until the host does, so a missing wait or an early free shows.
// Other streams belong to the tests' stand-ins for CuPy and torch, whose own work is done at once,
// so theirs is too.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <map>
#include <mutex>
#include <vector>

#define EMULATOR_EXPORT extern "C" [[gnu::visibility("default")]]

namespace emulator {

// They differ so that small tests split their work in every way that large ones do on a real GPU.
inline constexpr std::array kDevices{
    cudaDeviceProp{"emulated, roomy", 3, 96 << 10, 1 << 30},
    cudaDeviceProp{"emulated, cramped", 5, 16 << 10, 16 << 20},
    cudaDeviceProp{"emulated, tiny", 2, 12 << 10, 4 << 20},
    cudaDeviceProp{"emulated, the size of an H100", 132, 227 << 10, std::size_t{80} << 30},
};

// Mirrored in backend.py.
struct Controls {
  std::int64_t failing_call = -1;  // counts down; the call that finds 0 fails
  std::int64_t capturing = 0;
  std::int64_t launches = 0;  // of kernels and of cuBLAS
  std::int64_t cooperative_launches = 0;
  std::int64_t largest_batch = 0;  // of cuBLAS's products
  std::int64_t bytes_to_host = 0;
  std::int64_t bytes_from_host = 0;
  std::int64_t bytes_in_use = 0;
  std::int64_t streams_used = 0;     // a bit for each handle
  std::int64_t streams_waiting = 0;  // a bit for each that has waited for another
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

  // The GPU that holds all these bytes, or -1.
  [[nodiscard]] int device_of(const void* address, std::size_t bytes = 1) const;
  void submit(cudaStream_t stream, std::function<void()> work);
  void finish();
};

Machine& machine();
// -1 in a thread with no context.
int& current_device();

// Runs one call of the interface, unless it is the one that a test has chosen to fail.
template <class Status, class Body>
Status call(Status failure, const Body& body) {
  const std::scoped_lock lock(machine().mutex);
  std::int64_t& countdown = machine().controls.failing_call;
  return countdown >= 0 && countdown-- == 0 ? failure : body(machine());
}

}  // namespace emulator
