// Checked wrappers of the CUDA runtime, and the queue that takes one call's work.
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

// Throws unless `status` is success. `doing` completes the message "CUDA failed while ...".
void check(cudaError_t status, const char* doing);

// Throws, with the runtime's reason, if there is no usable GPU.
int device_count();

// Makes a GPU the thread's current device for a scope, and then restores the previous one.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device);
  ~CurrentDevice();
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

 private:
  int device_;
  void* before_ = nullptr;  // the thread's previous driver context
};

struct Limits {
  int multiprocessors = 0;
  int shared_bytes = 0;  // for one thread block
  Index memory_bytes = 0;
};

// Caps the reported limits, so that tests can make a large GPU split work as a small one would.
// Zeros remove the cap.
void cap_limits(const Limits& cap);

// A CUDA stream on the current GPU, together with the caller's allocator.
class Queue {
 public:
  // Memory from `allocate` must stay valid until the work queued on the stream has finished.
  Queue(int device, cudaStream_t stream, std::function<void*(Index bytes)> allocate);

  // Returns uninitialised GPU memory, or null for an empty array.
  template <class T>
  [[nodiscard]] T* allocate(Index rows, Index columns = 1) const {
    const Index bytes = bytes_of(rows, columns, sizeof(T));
    return bytes == 0 ? nullptr : static_cast<T*>(allocate_(bytes));
  }
  template <class T>
  [[nodiscard]] T* upload(std::span<const T> values) const {
    T* const to = allocate<T>(std::ssize(values));
    upload_to(values, to);
    return to;
  }
  // Queues a copy from the host. The values may be freed as soon as this returns.
  template <class T>
  void upload_to(std::span<const T> values, T* to) const {
    upload_bytes(std::as_bytes(values), to);
  }
  // Queues a copy. Its source and its destination must stay valid until it is done.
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
  void upload_bytes(std::span<const std::byte> from, void* to) const;

  std::function<void*(Index)> allocate_;
};

// Makes stream `later` wait for all the work queued on `earlier` so far.
void order_streams(int device, cudaStream_t earlier, cudaStream_t later);

// GPU memory for callers without a GPU array library. It is allocated and freed in the order of the
// default stream.
class Allocation {
 public:
  // With `any_stream`, other streams may use the memory, so freeing it first waits for the whole
  // GPU.
  Allocation(int device, Index bytes, bool any_stream);
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  [[nodiscard]] void* data() const { return data_; }

 private:
  int device_;
  bool any_stream_;
  bool is_pooled_ = false;
  void* data_ = nullptr;
};

}  // namespace rnnfast::gpu
