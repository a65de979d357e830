// Connects one GPU call to the array library that owns its memory and stream: NumPy, CuPy or torch,
// behind Python's `Library` interface.
#pragma once

#include <chrono>

#include "bindings/support.h"
#include "cuda/runtime.h"

namespace rnnfast::gpu {

void bind_cluster(py::module_& module);
void bind_stack(py::module_& module);

inline cudaStream_t as_stream(std::uintptr_t handle) {
  return reinterpret_cast<cudaStream_t>(handle);  // NOLINT(performance-no-int-to-ptr)
}

class Caller {
 public:
  explicit Caller(py::object library);

  // Returns the array's address, after checking its size and that it is on the caller's GPU.
  template <class T>
  [[nodiscard]] T* address(py::handle array, const char* name, const Shape& shape) const {
    return static_cast<T*>(checked_address(array, name, shape, sizeof(T)));
  }
  // Returns an uninitialised array of the caller's library, and its address.
  template <class T>
  [[nodiscard]] std::pair<py::object, T*> new_array(const Shape& shape) const {
    const py::object array = library_.attr("empty")(py::tuple(py::cast(shape)), py::dtype::of<T>());
    return {array, address<T>(array, "a new array", shape)};
  }

  // Runs `work` without the GIL. The queue's allocations and `poll` reacquire it briefly.
  template <class Work>
  auto run(const Work& work) {
    const GilReleased released(*this);
    return work();
  }
  // Throws if Ctrl-C has been pressed.
  void poll();

  [[nodiscard]] const Queue& queue() const { return queue_; }
  // Returns the arrays that the queue has allocated, oldest first. The library frees them in stream
  // order.
  [[nodiscard]] const py::list& allocations() const { return allocations_; }

 private:
  struct GilReleased {
    explicit GilReleased(Caller& caller) : caller(caller) { caller.thread_ = PyEval_SaveThread(); }
    ~GilReleased() { restore_gil(caller.thread_); }
    Caller& caller;
  };
  struct GilReacquired {
    explicit GilReacquired(Caller& caller) : caller(caller) { restore_gil(caller.thread_); }
    ~GilReacquired() { caller.thread_ = PyEval_SaveThread(); }
    Caller& caller;
  };

  void* checked_address(py::handle array, const char* name, const Shape& shape,
                        Index element_bytes) const;
  void* allocate(Index bytes);

  py::object library_;
  py::list allocations_;
  CurrentDevice current_;
  Queue queue_;
  PyThreadState* thread_ = nullptr;
  std::chrono::steady_clock::time_point last_poll_ = std::chrono::steady_clock::now();
};

}  // namespace rnnfast::gpu
