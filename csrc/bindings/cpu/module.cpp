// The CPU extension module `_core`, with its process-wide settings.
#include "bindings/cpu/core.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/peak.h"
#include "plan/precision.h"
#include "platform/limits.h"
#include "platform/system.h"
#include "platform/threads.h"

namespace rnnfast {
namespace {

unsigned long main_thread = 0;

// Lets Ctrl-C interrupt a long call. Python runs signal handlers only on its main thread.
void check_signals() {
  if (PyThread_get_thread_ident() != main_thread) return;
  const FloatMode mode(python_float_mode);
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void poll_for_signals() {
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  at_fork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  set_poll(check_signals);
}

}  // namespace
}  // namespace rnnfast

PYBIND11_MODULE(_core, module) {
  using namespace rnnfast;
  poll_for_signals();
  py::register_local_exception_translator([](std::exception_ptr failure) {
    try {
      std::rethrow_exception(std::move(failure));
    } catch (const std::bad_alloc&) {
      // The failed call's own blocks are idle by now, and the caller needs room to recover.
      release_idle_memory();
      py::set_error(
          PyExc_MemoryError,
          "the request does not fit in memory: use fewer steps or rows, or a smaller model");
    }
  });

  module.def("current_target", current_target);
  module.def("available_targets", available_targets);
  module.def("is_native", [](const std::string& precision) {
    return is_native(precision_named(precision, kPanel<float>));
  });
  module.def("multiply_add_peak", [] { return without_gil(multiply_add_peak); });
  module.def("memory_limit", memory_limit_bytes);
  // Only the tests call these two.
  module.def("use_target", use_target);
  module.def("use_native", use_native);

  bind_cluster(module);
  bind_ctc(module);
  bind_stack(module);
  bind_stream(module);
  bind_threads(module);
  bind_training(module);
}
