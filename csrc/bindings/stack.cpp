// Binds a stack's description, its weights, and its forward and backward sweeps.
#include "bindings/stack.h"

namespace rnnfast {
namespace {

// A call's checked shape and masks. It keeps its own lengths and resets, for BPTT.
class Call : public Layout {
 public:
  Call(const Stack& stack, const py::array& x, const py::object& lengths, const py::object& resets,
       std::uint64_t seed, Index first_step) {
    if (x.ndim() != 3) throw py::value_error("x must have three axes");
    if (first_step < 0 || first_step >> 62 != 0)
      throw py::value_error("first_step is out of range");
    batch_first = stack.batch_first;
    steps = x.shape(batch_first ? 1 : 0);
    rows = x.shape(batch_first ? 0 : 1);
    batch = {.steps = steps, .rows = rows, .seed = seed, .first_step = first_step};
    if (!lengths.is_none()) keep_lengths(as_array<Index>(lengths, "lengths", {batch.rows}));
    if (!resets.is_none()) {
      const auto given = as_array<bool>(resets, "resets", {x.shape(0), x.shape(1)});
      const auto* bytes = reinterpret_cast<const std::uint8_t*>(given.data());
      resets_.assign(bytes, bytes + given.size());
      batch.resets = view<const std::uint8_t>(resets_.data(), 1);
    }
  }

  // New arrays that start as copies of `given`, or as zeros, for the driver to update.
  template <class T>
  py::list working_states(const Plan& plan, const py::object& given, const char* name,
                          std::vector<T*>& data) const {
    if (!given.is_none() && py::len(given) != plan.states.size()) {
      throw py::value_error(std::string(name) + " has the wrong number of arrays");
    }
    py::list states;
    for (const auto& [slots, width] : plan.states) {
      const Shape state_shape{slots, batch.rows, width};
      Array<T> state = new_array<T>(state_shape);
      if (given.is_none()) {
        std::fill_n(state.mutable_data(), state.size(), T{0});
      } else {
        const py::object from = given[py::int_(states.size())];
        std::copy_n(as_array<T>(from, name, state_shape).data(), state.size(),
                    state.mutable_data());
      }
      data.push_back(state.mutable_data());
      states.append(state);
    }
    return states;
  }

  Batch batch;

 private:
  void keep_lengths(const Array<Index>& lengths) {
    lengths_.assign(lengths.data(), lengths.data() + lengths.size());
    for (Index row = 0; row < batch.rows; ++row) {
      if (lengths_[row] < 0 || lengths_[row] > batch.steps) {
        throw py::value_error("lengths[" + std::to_string(row) + "] is " +
                              std::to_string(lengths_[row]) + ", but must be from 0 to " +
                              std::to_string(batch.steps) + ", the number of steps in x");
      }
    }
    batch.lengths = lengths_;
  }

  std::vector<Index> lengths_;
  std::vector<std::uint8_t> resets_;
};

template <class T>
struct Recording {
  std::shared_ptr<BoundWeights<T>> bound;
  const Plan* plan;
  Call call;
  std::unique_ptr<Tape<T>> tape;
};

template <class T>
std::shared_ptr<BoundWeights<T>> bind_weights(const std::shared_ptr<Stack>& stack,
                                              const py::list& arrays) {
  const Catalogue& catalogue = stack->plan({}).catalogue;
  if (arrays.size() != catalogue.parameters.size()) {
    throw py::value_error("the stack needs one array for each of its parameters");
  }
  auto bound = std::make_shared<BoundWeights<T>>();
  bound->stack = stack;
  std::vector<const T*> data;
  for (const auto& [name, shape] : catalogue.parameters) {
    bound->parameters.push_back(
        as_array<T>(arrays[data.size()], name.c_str(), Shape(shape.begin(), shape.end())));
    data.push_back(bound->parameters.back().data());
  }
  bound->weights.emplace(catalogue, std::move(data));
  return bound;
}

// Returns (y, cells or None, states, a recording or None). A seed means training.
template <class T>
py::tuple run_forward(const std::shared_ptr<BoundWeights<T>>& bound, const py::array& x,
                      const py::object& states, const py::object& lengths, const py::object& resets,
                      bool cells, bool record, std::optional<std::uint64_t> seed,
                      Index first_step) {
  const Plan& plan = bound->stack->plan({record, seed.has_value(), !resets.is_none(), cells});
  Recording<T> recording{bound, &plan,
                         Call(*bound->stack, x, lengths, resets, seed.value_or(0), first_step),
                         record ? std::make_unique<Tape<T>>() : nullptr};
  const Call& call = recording.call;

  Arrays<T> arrays;
  arrays.sequences[kInputArray] = call.source<T>(x, "x", plan.widths[kInputArray]);
  std::vector<T*> state_data;
  const py::list final_states = call.working_states(plan, states, "state", state_data);
  arrays.states = state_data;
  const auto result = [&](int array) -> py::object {
    if (plan.widths[array] == 0) return py::none();
    Array<T> created = new_array<T>(call.shape(plan.widths[array]));
    arrays.sequences[array] = call.view(created.mutable_data(), plan.widths[array]);
    return created;
  };
  const py::object y = result(kOutputArray);
  const py::object all_cells = result(kCellsArray);

  without_gil([&] {
    Workspace<T> workspace;
    forward(plan, *bound->weights, call.batch, arrays, workspace, recording.tape.get());
  });
  return py::make_tuple(y, all_cells, final_states,
                        record ? py::cast(std::move(recording)) : py::none());
}

// Returns the gradients of (x, the states, the parameters).
template <class T>
py::tuple run_backward(const Recording<T>& recording, const py::object& d_y,
                       const py::object& d_cells, const py::object& d_states) {
  const Plan& plan = *recording.plan;
  const Call& call = recording.call;
  Arrays<T> arrays;
  arrays.sequences[kOutputArray] = call.source<T>(d_y, "dy", plan.widths[kOutputArray]);
  if (plan.widths[kCellsArray] > 0) {
    arrays.sequences[kCellsArray] = call.source<T>(d_cells, "dy[1]", plan.widths[kCellsArray]);
  }
  std::vector<T*> state_data;
  const py::list d_initial = call.working_states(plan, d_states, "dstate", state_data);
  arrays.states = state_data;
  Array<T> d_x = new_array<T>(call.shape(plan.widths[kInputArray]));
  arrays.sequences[kInputArray] = call.view(d_x.mutable_data(), plan.widths[kInputArray]);

  Memory<T> gradients = without_gil([&] {
    return backward(plan, *recording.bound->weights, call.batch, arrays, *recording.tape);
  });
  const T* const data = gradients.get();
  const py::capsule owner = owner_of(std::move(gradients));
  const std::vector<Index> starts = gradient_starts(plan.catalogue);
  py::list d_parameters;
  for (const Parameter& parameter : plan.catalogue.parameters) {
    d_parameters.append(Array<T>(parameter.shape, data + starts[d_parameters.size()], owner));
  }
  return py::make_tuple(d_x, d_initial, d_parameters);
}

template <class T>
void bind_sweeps(py::module_& module, const std::string& bits) {
  sealed_class<BoundWeights<T>, std::shared_ptr<BoundWeights<T>>>(module, "Weights" + bits)
      .def("forward", run_forward<T>, py::arg("x").noconvert(), py::arg("states"),
           py::arg("lengths"), py::arg("resets"), py::arg("cells"), py::arg("record"),
           py::arg("seed"), py::arg("first_step") = 0);
  sealed_class<Recording<T>>(module, "Recording" + bits)
      .def("backward", run_backward<T>, py::pos_only());
}

Spec read_spec(const py::dict& fields) {
  Spec spec;
  const auto read = [&]<class Field>(const char* name, Field& field) {
    try {
      if (fields.contains(name)) field = fields[name].template cast<Field>();
    } catch (const py::cast_error&) {
      throw py::type_error(std::string(name) + " has the wrong type");
    }
  };
  read("cell", spec.cell);
  read("input_size", spec.input_size);
  read("hidden_sizes", spec.hidden_sizes);
  read("state_per_layer", spec.state_per_layer);
  read("bias", spec.bias);
  read("bidirectional", spec.bidirectional);
  read("layer_norm", spec.layer_norm);
  read("skip", spec.skip);
  read("skip_coupled", spec.skip_coupled);
  read("dropout", spec.dropout);
  read("input_dropout", spec.input_dropout);
  read("recurrent_dropout", spec.recurrent_dropout);
  read("zoneout", spec.zoneout);
  read("nonlinearity", spec.nonlinearity);
  read("order", spec.order);
  read("reset_after", spec.reset_after);
  read("proj_size", spec.proj_size);
  read("peephole", spec.peephole);
  read("highway_dropout", spec.highway_dropout);
  read("depth", spec.depth);
  read("coupled", spec.coupled);
  return spec;
}

py::object bind_any_weights(const std::shared_ptr<Stack>& stack, const py::list& arrays) {
  return stack->element_bytes == sizeof(float) ? py::cast(bind_weights<float>(stack, arrays))
                                               : py::cast(bind_weights<double>(stack, arrays));
}

py::dict parameter_shapes(Stack& stack) {
  py::dict shapes;
  for (const auto& [name, shape] : stack.plan({}).catalogue.parameters) {
    shapes[py::str(name)] = py::tuple(py::cast(shape));
  }
  return shapes;
}

py::list state_shapes(Stack& stack) {
  py::list shapes;
  for (const auto& [slots, width] : stack.plan({}).states)
    shapes.append(py::make_tuple(slots, width));
  return shapes;
}

}  // namespace

void bind_stack(py::module_& module) {
  bind_sweeps<float>(module, "32");
  bind_sweeps<double>(module, "64");
  sealed_class<Stack, std::shared_ptr<Stack>>(module, "Stack")
      .def("parameter_shapes", parameter_shapes, py::pos_only())
      .def("state_shapes", state_shapes, py::pos_only())
      .def("stepper", make_stepper, py::pos_only())
      .def("bind", bind_any_weights, py::pos_only());
  module.def("make_stack", [](const py::dict& fields, bool batch_first, Index element_bytes) {
    return std::make_shared<Stack>(read_spec(fields), batch_first, element_bytes);
  });
}

}  // namespace rnnfast
