#include "bindings/cuda/caller.h"

#include <utility>

namespace rnnfast::gpu {

Caller::Caller(py::object library)
    : library_(std::move(library)),
      current_(library_.attr("device").cast<int>()),
      queue_(library_.attr("device").cast<int>(),
             as_stream(library_.attr("stream").cast<std::uintptr_t>()),
             [this](Index bytes) { return allocate(bytes); }) {}

void* Caller::checked_address(py::handle array, const char* name, const Shape& shape,
                              Index element_bytes) const {
  const auto [address, bytes] =
      library_.attr("span")(array).cast<std::pair<std::uintptr_t, Index>>();
  Index wanted = element_bytes;
  bool is_valid = true;
  for (const py::ssize_t extent : shape) {
    is_valid = is_valid && extent >= 0 && !__builtin_mul_overflow(wanted, extent, &wanted);
  }
  if (!is_valid || bytes != wanted || address % element_bytes != 0) {
    throw py::value_error(std::string(name) + " must be an aligned array of shape " +
                          describe(shape));
  }
  if (bytes == 0) return nullptr;
  void* const pointer = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  queue_.require_own(pointer, name);
  return pointer;
}

void* Caller::allocate(Index bytes) {
  const GilReacquired gil(*this);
  const auto [array, data] = new_array<std::uint8_t>({bytes});
  allocations_.append(array);
  return data;
}

void Caller::poll() {
  const auto now = std::chrono::steady_clock::now();
  if (now - last_poll_ < std::chrono::milliseconds(50)) return;
  last_poll_ = now;
  const GilReacquired gil(*this);
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace rnnfast::gpu
