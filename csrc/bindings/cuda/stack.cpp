// Binds the forward and backward sweeps on the GPU. They take the CPU's arguments, plus the
// caller's array library and the weights as one flat array.
#include "bindings/call.h"
#include "bindings/cuda/caller.h"
#include "cuda/kernels/parameters.h"
#include "cuda/rnn/driver.h"

namespace rnnfast::gpu {
namespace {

// A distinct type for pybind11, because the CPU module has already bound Stack.
struct GpuStack : Stack {
  using Stack::Stack;
};

// What a forward call keeps alive for BPTT.
struct Recording {
  std::shared_ptr<GpuStack> stack;
  const Plan* plan;
  Call call;
  int device;
  py::object weights;
  py::object memory;  // owns the tape's GPU memory
  Tape tape;
};

Shape flat_shape(const Plan& plan) { return {parameter_starts(plan.catalogue).back()}; }

// Checks a sweep's input arrays, allocates its outputs, and collects their addresses.
class SweepArrays {
 public:
  SweepArrays(const Caller& caller, const Plan& plan, const Call& call)
      : caller_(caller), plan_(plan), call_(call) {}

  void read(int array, py::handle given, const char* name) {
    const Index width = plan_.widths[array];
    if (width == 0) return;
    arrays.sequences[array] =
        call_.view(caller_.address<float>(given, name, call_.shape(width)), width);
  }

  py::object write(int array) {
    const Index width = plan_.widths[array];
    if (width == 0) return py::none();
    const auto [created, data] = caller_.new_array<float>(call_.shape(width));
    arrays.sequences[array] = call_.view(data, width);
    return created;
  }

  // Returns new state arrays for the driver to update in place. They start as copies of `given`, or
  // as zeros if that is None.
  py::list update_states(const py::object& given, const char* name) {
    if (!given.is_none() && py::len(given) != plan_.states.size()) {
      throw py::value_error(std::string(name) + " has the wrong number of arrays");
    }
    py::list states;
    for (const auto& [slots, width] : plan_.states) {
      const Shape shape{slots, call_.rows, width};
      const auto [state, data] = caller_.new_array<float>(shape);
      const Index size = slots * call_.rows * width;
      if (given.is_none()) {
        caller_.queue().fill_bytes(data, size * Index{sizeof(float)}, 0);
      } else {
        const py::object from = given[py::int_(states.size())];
        caller_.queue().copy(caller_.address<float>(from, name, shape), size, data);
      }
      states_.push_back(data);
      states.append(state);
    }
    arrays.states = states_;
    return states;
  }

  Arrays<float> arrays;

 private:
  const Caller& caller_;
  const Plan& plan_;
  const Call& call_;
  std::vector<float*> states_;
};

// Returns (y, cells or None, states, a recording or None). Passing a seed selects training mode.
py::tuple run_forward(const std::shared_ptr<GpuStack>& stack, const py::object& library,
                      const py::object& weights, const py::object& x, const py::object& states,
                      const py::object& lengths, const py::object& resets, bool cells, bool record,
                      std::optional<std::uint64_t> seed, Index first_step,
                      const py::object& wanted) {
  Caller caller(library);
  const Plan& plan = stack->plan({record, seed.has_value(), !resets.is_none(), cells}, wanted);
  Call call(*stack, x.attr("shape").cast<Shape>(), lengths, resets, seed.value_or(0), first_step);
  const auto* const parameters = caller.address<float>(weights, "the weights", flat_shape(plan));
  SweepArrays sweep(caller, plan, call);
  sweep.read(kInputArray, x, "x");
  const py::list final_states = sweep.update_states(states, "state");
  const py::object y = sweep.write(kOutputArray);
  const py::object all_cells = sweep.write(kCellsArray);

  Tape tape = caller.run(
      [&] { return forward(caller.queue(), plan, parameters, call.batch, sweep.arrays); });
  if (!record) return py::make_tuple(y, all_cells, final_states, py::none());
  const py::object memory = caller.allocations()[py::slice(0, 1, 1)];
  return py::make_tuple(y, all_cells, final_states,
                        Recording{stack, &plan, std::move(call), caller.queue().device, weights,
                                  memory, std::move(tape)});
}

// Returns the gradients of (x, the states, the weights).
py::tuple run_backward(const Recording& recording, const py::object& library, const py::object& d_y,
                       const py::object& d_cells, const py::object& d_states) {
  Caller caller(library);
  if (caller.queue().device != recording.device)
    throw py::value_error("dy is on another GPU than x");
  const Plan& plan = *recording.plan;
  const auto* const weights =
      caller.address<float>(recording.weights, "the weights", flat_shape(plan));
  SweepArrays sweep(caller, plan, recording.call);
  sweep.read(kOutputArray, d_y, "dy");
  sweep.read(kCellsArray, d_cells, "dy[1]");
  const py::list d_initial = sweep.update_states(d_states, "dstate");
  const py::object d_x = sweep.write(kInputArray);
  const auto d_weights = caller.new_array<float>(flat_shape(plan));
  caller.run([&] {
    backward(caller.queue(), plan, weights, recording.call.batch, sweep.arrays, recording.tape,
             d_weights.second);
  });
  return py::make_tuple(plan.wanted.input ? d_x : py::none(), d_initial, d_weights.first);
}

py::object run_drop(const py::object& library, const py::object& matrix, double rate,
                    std::uint64_t seed, std::uint64_t stream) {
  const Mask mask = dropout_mask(rate, stream);
  const Caller caller(library);
  const auto [rows, width] = matrix.attr("shape").cast<std::pair<Index, Index>>();
  const auto* const from = caller.address<float>(matrix, "the weights", {rows, width});
  const auto [dropped, to] = caller.new_array<float>({rows, width});
  drop(caller.queue(), from, rows, width, mask, seed, to);
  return dropped;
}

}  // namespace

void bind_stack(py::module_& module) {
  sealed_class<Recording>(module, "Recording").def("backward", run_backward, py::pos_only());
  sealed_class<GpuStack, std::shared_ptr<GpuStack>>(module, "Stack")
      .def("forward", run_forward, py::pos_only());
  module.def("make_stack", [](const py::dict& fields, bool batch_first) {
    auto stack = std::make_shared<GpuStack>(fields, batch_first, sizeof(float));
    if (stack->outline().catalogue.precision != Precision::kFull) {
      throw py::value_error("the GPU runs only float32");
    }
    return stack;
  });
  module.def("drop", run_drop);
}

}  // namespace rnnfast::gpu
