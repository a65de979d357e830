// The CUDA extension module `_cuda`. It lists devices, and provides GPU memory to callers that have
// only NumPy.
#include "bindings/cuda/caller.h"
#include "cuda/blas.h"

namespace rnnfast::gpu {
namespace {

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  for (int device = 0, count = device_count(); device < count; ++device) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device), "reading the GPU's properties");
    names.emplace_back(properties.name);
  }
  return names;
}

// Copies between the host and the GPU, and in either direction waits until the copy is done.
void transfer(const py::object& library, const py::object& on_gpu, py::array& on_host,
              bool to_host) {
  if ((on_host.flags() & py::array::c_style) == 0 || on_host.dtype().kind() == 'O') {
    throw py::type_error("the host's array must be contiguous, and hold numbers");
  }
  Caller caller(library);
  const Index bytes = on_host.nbytes();
  auto* const on_device = caller.address<std::byte>(on_gpu, "the GPU's array", {bytes});
  const auto* const from = to_host ? on_device : static_cast<const std::byte*>(on_host.data());
  auto* const to = to_host ? static_cast<std::byte*>(on_host.mutable_data()) : on_device;
  caller.run([&] { caller.queue().download(from, bytes, to); });
}

void bind_memory(py::module_& module) {
  sealed_class<Allocation>(module, "Allocation")
      .def(
          "address",
          [](const Allocation& self) { return reinterpret_cast<std::uintptr_t>(self.data()); },
          py::pos_only());
  module.def("allocate", [](int device, Index bytes, bool any_stream) {
    return std::make_unique<Allocation>(device, bytes, any_stream);
  });
  module.def("transfer", transfer, py::arg("library"), py::arg("on_gpu"),
             py::arg("on_host").noconvert(), py::arg("to_host"));
  module.def("order_streams", [](int device, std::uintptr_t earlier, std::uintptr_t later) {
    order_streams(device, as_stream(earlier), as_stream(later));
  });
}

}  // namespace
}  // namespace rnnfast::gpu

PYBIND11_MODULE(_cuda, module) {
  using namespace rnnfast;
  py::register_local_exception_translator([](std::exception_ptr failure) {
    try {
      std::rethrow_exception(std::move(failure));
    } catch (const gpu::OutOfMemory& error) {
      py::set_error(PyExc_MemoryError, error.what());
    }
  });

  module.attr("CUDA_MAJOR") = CUDART_VERSION / 1000;
  module.attr("TOOLKIT_LIBRARIES") = RNNFAST_TOOLKIT_LIBRARIES;
  module.def("device_count", gpu::device_count);
  module.def("device_names", gpu::device_names);
  module.def("cap_limits", [](int multiprocessors, int shared_bytes, Index memory_bytes) {
    gpu::cap_limits({multiprocessors, shared_bytes, memory_bytes});
  });
  module.def("load_blas", gpu::load_blas);
  gpu::bind_memory(module);
  gpu::bind_cluster(module);
  gpu::bind_stack(module);
}
