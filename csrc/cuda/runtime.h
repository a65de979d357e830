// Checked calls of the CUDA runtime, and the queue that one call's work goes into.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <stdexcept>
#include <vector>

#include "base/index.h"

namespace rnnfast::gpu {

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// `doing` completes "CUDA failed while ...".
void check(cudaError_t status, const char* doing);

// Throws, with the runtime's reason, if there is none.
int device_count();

// Makes a GPU the thread's current one, and then restores the caller's.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device);
  ~CurrentDevice();
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

 private:
  int device_;
  void* before_ = nullptr;  // the driver's context
};

struct Limits {
  int multiprocessors = 0;
  int shared_bytes = 0;  // for one block
  Index memory_bytes = 0;
};

// For the tests: a large GPU then splits small work as a small one would. Zeros lift the cap.
void cap_limits(const Limits& cap);

// A stream of the current GPU, and the caller's way to get memory on it.
class Queue {
 public:
  // Memory from `allocate` must last until the stream's work so far is done.
  Queue(int device, cudaStream_t stream, std::function<void*(Index bytes)> allocate);

  // Uninitialised; null if empty.
  template <class T>
  [[nodiscard]] T* allocate(Index rows, Index columns = 1) const {
    const Index bytes = bytes_of(rows, columns, sizeof(T));
    return bytes == 0 ? nullptr : static_cast<T*>(allocate_(bytes));
  }
  template <class T>
  [[nodiscard]] T* upload(std::span<const T> values) const {
    T* const to = allocate<T>(std::ssize(values));
    copy(values.data(), std::ssize(values), to);
    return to;
  }
  // Host memory that is read may change as soon as this returns.
  template <class T>
  void copy(const T* from, Index count, T* to) const {
    copy_bytes(from, count * sizeof(T), to);
  }
  template <class T>
  void download(const T* from, Index count, T* to) const {
    copy(from, count, to);
    wait();
  }
  void fill_bytes(void* to, Index bytes, int value) const;
  void wait() const;
  // Throws unless the address is in this GPU's memory.
  void require_own(const void* address, const char* name) const;

  const int device;
  cudaStream_t stream;
  const Limits limits;

 private:
  static Index bytes_of(Index rows, Index columns, Index element_bytes);
  void copy_bytes(const void* from, Index bytes, void* to) const;

  std::function<void*(Index)> allocate_;
};

// Makes `later` wait for all that `earlier` has been given so far.
void order_streams(int device, cudaStream_t earlier, cudaStream_t later);

// Memory for callers with no GPU library of their own, ordered on the default stream.
class Allocation {
 public:
  // One that `any_stream` may use waits for the whole GPU before it is freed.
  Allocation(int device, Index bytes, bool any_stream);
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  [[nodiscard]] void* data() const { return data_; }

 private:
  int device_;
  bool any_stream_;
  void* data_ = nullptr;
};

}  // namespace rnnfast::gpu
