// What every binding needs: array types, shape checks and releasing the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>
#include <span>
#include <thread>

#include "base/checks.h"
#include "platform/processor.h"

namespace rnnfast {

namespace py = pybind11;

using Shape = std::vector<py::ssize_t>;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline Shape shape_of(const py::array& array) {
  return {array.shape(), array.shape() + array.ndim()};
}

inline std::string describe(const Shape& shape) { return py::str(py::tuple(py::cast(shape))); }

inline bool is_aligned(const py::array& array) {
  return (array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) != 0;
}

inline void require_shape(const py::array& array, const char* name,
                          std::span<const py::ssize_t> shape) {
  if (!std::ranges::equal(std::span(array.shape(), array.ndim()), shape)) {
    throw py::value_error(std::string(name) + " has shape " + describe(shape_of(array)) +
                          ", but must have shape " + describe({shape.begin(), shape.end()}));
  }
}

// Checks that the kernels can read the object in place, and returns it typed. Nothing is copied:
// the Python side does any conversion.
template <class T>
Array<T> as_array(py::handle object, const char* name) {
  if (!Array<T>::check_(object) || !is_aligned(py::reinterpret_borrow<py::array>(object))) {
    throw py::type_error(std::string(name) + " must be an aligned, contiguous array of " +
                         std::string(py::str(py::dtype::of<T>())));
  }
  return py::reinterpret_borrow<Array<T>>(object);
}

// Also checks the shape. A shape given in braces needs no heap allocation.
template <class T, class Extents = std::initializer_list<py::ssize_t>>
Array<T> as_array(py::handle object, const char* name, const Extents& shape) {
  Array<T> array = as_array<T>(object, name);
  require_shape(array, name, shape);
  return array;
}

// Reacquires the GIL. During interpreter shutdown, CPython ends a daemon thread here by unwinding
// its stack, which would free Python objects without the GIL. Such a thread sleeps for ever
// instead.
inline void restore_gil(PyThreadState* state) {
  struct SleepIfUnwound {
    bool returned = false;
    ~SleepIfUnwound() {
      while (!returned) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.returned = true;
}

// The floating-point mode in which this thread last left Python. A call back into Python restores
// it.
inline thread_local std::uint64_t python_float_mode = FloatMode::current();

template <class Work>
auto without_gil(const Work& work) {
  python_float_mode = FloatMode::current();
  const std::unique_ptr<PyThreadState, decltype(&restore_gil)> released(PyEval_SaveThread(),
                                                                        restore_gil);
  return work();
}

// Binds a class that only C++ can instantiate; Python could otherwise get an uninitialised object
// from __new__. Give each method py::pos_only() or named arguments, so that pybind11 refuses None
// as self.
template <class T, class... Holder>
py::class_<T, Holder...> sealed_class(py::module_& module, const std::string& name) {
  const py::custom_type_setup seal(
      [](PyHeapTypeObject* type) { type->ht_type.tp_flags |= Py_TPFLAGS_DISALLOW_INSTANTIATION; });
  py::class_<T, Holder...> sealed(module, name.c_str(), py::is_final(), py::module_local(), seal);
  sealed.def("__reduce__",
             [name](py::handle /*self*/) { throw py::type_error("cannot pickle " + name); });
  return sealed;
}

// Calls body(T{}) for the floating-point type of `array`.
template <class Body>
auto with_type_of(const py::array& array, const Body& body) {
  return array.itemsize() == sizeof(double) ? body(double{}) : body(float{});
}

}  // namespace rnnfast
