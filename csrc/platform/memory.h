// A process-wide pool of aligned memory. On small shapes, the page faults of fresh memory would
// cost as much as the arithmetic.
//
// A request is rounded up to a size class, and takes the most recently freed block of that class.
// The pool keeps at most 256 idle blocks, and at most 1 GiB or twice the peak use, whichever is
// less. For example, requests for 100,000 and 110,000 bytes both take a block of 114,688, and one
// for 9 MiB takes 10 MiB. If that was the peak, up to 20 MiB may stay idle. Idle blocks are
// given back to the system before a request fails.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#include "base/index.h"

namespace rnnfast {

struct ReturnToPool {
  std::size_t bytes = 0;
  void operator()(void* data) const;
};

// Owns uninitialised memory from the pool, aligned to a cache line.
template <class T>
using Memory = std::unique_ptr<T, ReturnToPool>;

// Working memory is rounded up to whole huge pages, for speed. A result, which the caller may keep
// for long, wastes at most an eighth of its size.
enum class Use : std::uint8_t { kWork, kResult };

Memory<void> allocate_bytes(std::size_t bytes, Use use);

// Gives every idle block back to the system.
void release_idle_memory();

// Throws std::bad_alloc if the size overflows, or exceeds the memory that the process may use.
template <class T>
Memory<T> allocate(Index rows, Index columns = 1, Use use = Use::kWork) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(rows, columns, &bytes) ||
      __builtin_mul_overflow(bytes, sizeof(T), &bytes)) {
    throw std::bad_alloc();
  }
  Memory<void> memory = allocate_bytes(bytes, use);
  const ReturnToPool deleter = memory.get_deleter();
  return {static_cast<T*>(memory.release()), deleter};
}

// A buffer that is reallocated only when it has to grow. Growing discards its contents.
template <class T>
class ReusableBuffer {
 public:
  T* at_least(Index rows, Index columns) {
    if (!memory_ || (columns > 0 && rows > capacity_ / columns)) {
      memory_.reset();
      memory_ = allocate<T>(rows, columns);
      capacity_ = rows * columns;
    }
    return memory_.get();
  }
  [[nodiscard]] std::size_t bytes() const { return memory_ ? memory_.get_deleter().bytes : 0; }

 private:
  Memory<T> memory_;
  Index capacity_ = 0;
};

}  // namespace rnnfast
