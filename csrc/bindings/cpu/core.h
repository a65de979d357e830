// What the sources of the CPU extension module share: their entry points, a guard against
// overlapping calls, and result arrays backed by the memory pool.
#pragma once

#include "bindings/support.h"
#include "platform/memory.h"

namespace rnnfast {

void bind_cluster(py::module_& module);
void bind_ctc(py::module_& module);
void bind_stack(py::module_& module);
void bind_stream(py::module_& module);
void bind_threads(py::module_& module);
void bind_training(py::module_& module);

// Marks an object as busy for a scope. A call that releases the GIL needs this to refuse a second
// call, from another thread or a signal handler. The flag is read and written under the GIL.
class BusyGuard {
 public:
  BusyGuard(bool& busy, const char* subject) : busy_(busy) {
    require_idle(busy, subject);
    busy = true;
  }
  ~BusyGuard() { busy_ = false; }
  BusyGuard(const BusyGuard&) = delete;
  BusyGuard& operator=(const BusyGuard&) = delete;

  static void require_idle(bool busy, const char* subject) {
    if (busy)
      throw std::runtime_error("the " + std::string(subject) + " is in the middle of a call");
  }

 private:
  bool& busy_;
};

// Returns a capsule that frees the memory once no NumPy array refers to it.
template <class T>
py::capsule owner_of(Memory<T> memory) {
  auto held = std::make_unique<Memory<T>>(std::move(memory));
  py::capsule owner(held.get(), [](void* data) { delete static_cast<Memory<T>*>(data); });
  [[maybe_unused]] const auto* now_the_capsules = held.release();
  return owner;
}

// Returns an uninitialised array. Large ones come from the pool, which avoids page faults.
template <class T>
Array<T> new_array(const Shape& shape) {
  constexpr Index kMinPooled = 8192;
  Index size = 1;
  for (const py::ssize_t extent : shape) {
    if (__builtin_mul_overflow(size, extent, &size)) throw std::bad_alloc();
  }
  if (size < kMinPooled) return Array<T>(shape);
  Memory<T> memory = allocate<T>(size, 1, Use::kResult);
  const T* const data = memory.get();
  return Array<T>(shape, data, owner_of(std::move(memory)));
}

}  // namespace rnnfast
