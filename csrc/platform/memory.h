// Aligned memory from a pool: fresh pages cost as much as the arithmetic on small shapes.
#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include "base/index.h"

namespace rnnfast {

struct ReturnToPool {
  std::size_t bytes = 0;
  void operator()(void* data) const;
};

// Uninitialised, and aligned to a cache line.
template <class T>
using Memory = std::unique_ptr<T, ReturnToPool>;

Memory<void> allocate_bytes(std::size_t bytes);

// Throws std::bad_alloc if the count overflows or the machine could never hold it.
template <class T>
Memory<T> allocate(Index rows, Index columns = 1) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(rows, columns, &bytes) ||
      __builtin_mul_overflow(bytes, sizeof(T), &bytes)) {
    throw std::bad_alloc();
  }
  Memory<void> memory = allocate_bytes(bytes);
  const ReturnToPool deleter = memory.get_deleter();
  return {static_cast<T*>(memory.release()), deleter};
}

// Memory that is replaced only when it has to grow. Its contents do not survive that.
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

 private:
  Memory<T> memory_;
  Index capacity_ = 0;
};

}  // namespace rnnfast
