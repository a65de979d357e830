// Binds a stack's description, its weights, and its forward and backward sweeps.
#include "bindings/cpu/stack.h"

namespace rnnfast {
namespace {

// With more rows than this in all its steps, a call on borrowed weights is faster if it packs them.
constexpr Index kMaxRowsInPlace = 32;

// Returns new state arrays for the driver to update in place, and appends their addresses to
// `data`. They start as copies of `given`, or as zeros if that is None.
template <class T>
py::list working_states(const Plan& plan, Index rows, const py::object& given, const char* name,
                        std::vector<T*>& data) {
  if (!given.is_none() && py::len(given) != plan.states.size()) {
    throw py::value_error(std::string(name) + " has the wrong number of arrays");
  }
  py::list states;
  for (const auto& [slots, width] : plan.states) {
    const Shape state_shape{slots, rows, width};
    Array<T> state = new_array<T>(state_shape);
    if (given.is_none()) {
      std::fill_n(state.mutable_data(), state.size(), T{0});
    } else {
      const py::object from = given[py::int_(states.size())];
      std::copy_n(as_array<T>(from, name, state_shape).data(), state.size(), state.mutable_data());
    }
    data.push_back(state.mutable_data());
    states.append(state);
  }
  return states;
}

// What a forward call keeps alive for BPTT.
template <class T>
struct Recording {
  std::shared_ptr<BoundWeights<T>> bound;
  const Plan* plan;
  Call call;
  std::unique_ptr<Tape<T>> tape;
};

template <class T>
std::shared_ptr<BoundWeights<T>> bind_weights(const std::shared_ptr<Stack>& stack,
                                              const py::list& arrays, bool is_borrowed) {
  const Catalogue& catalogue = stack->plan({}).catalogue;
  if (arrays.size() != catalogue.parameters.size()) {
    throw py::value_error("the stack needs one array for each of its parameters");
  }
  auto bound = std::make_shared<BoundWeights<T>>();
  bound->stack = stack;
  bound->is_borrowed = is_borrowed;
  for (const auto& [name, shape] : catalogue.parameters) {
    bound->parameters.push_back(as_array<T>(arrays[bound->parameters.size()], name.c_str(),
                                            Shape(shape.begin(), shape.end())));
  }
  bound->weights.emplace(catalogue, bound->addresses());
  return bound;
}

// Returns (y, cells or None, states, a recording or None). Passing a seed selects training mode.
template <class T>
py::tuple run_forward(const std::shared_ptr<BoundWeights<T>>& bound, const py::array& x,
                      const py::object& states, const py::object& lengths, const py::object& resets,
                      bool cells, bool record, std::optional<std::uint64_t> seed, Index first_step,
                      const py::object& wanted) {
  if (record && bound->is_borrowed) throw py::value_error("borrowed weights have no gradients");
  const Plan& plan =
      bound->stack->plan({record, seed.has_value(), !resets.is_none(), cells}, wanted);
  Recording<T> recording{
      bound, &plan, Call(*bound->stack, shape_of(x), lengths, resets, seed.value_or(0), first_step),
      record ? std::make_unique<Tape<T>>() : nullptr};
  const Call& call = recording.call;

  Arrays<T> arrays;
  arrays.sequences[kInputArray] = call.source<T>(x, "x", plan.widths[kInputArray]);
  std::vector<T*> state_data;
  const py::list final_states = working_states(plan, call.rows, states, "state", state_data);
  arrays.states = state_data;
  const auto result = [&](int array) -> py::object {
    if (plan.widths[array] == 0) return py::none();
    Array<T> created = new_array<T>(call.shape(plan.widths[array]));
    arrays.sequences[array] = call.view(created.mutable_data(), plan.widths[array]);
    return created;
  };
  const py::object y = result(kOutputArray);
  const py::object all_cells = result(kCellsArray);

  std::optional<Weights<T>> fresh;
  if (bound->is_borrowed) {
    const bool in_place =
        plan.catalogue.precision == Precision::kFull && call.steps * call.rows <= kMaxRowsInPlace;
    fresh.emplace(plan.catalogue, bound->addresses(),
                  in_place ? Access::kInPlace : Access::kPacked);
  }
  without_gil([&] {
    Workspace<T> workspace;
    forward(plan, fresh ? *fresh : *bound->weights, call.batch, arrays, workspace,
            recording.tape.get());
  });
  return py::make_tuple(y, all_cells, final_states,
                        record ? py::cast(std::move(recording)) : py::none());
}

template <class T>
bool is_plain(py::handle object, Index first, Index second, Index third) {
  if (!Py_IS_TYPE(object.ptr(), py::detail::npy_api::get().PyArray_Type_) ||
      !Array<T>::check_(object)) {
    return false;
  }
  const auto array = py::reinterpret_borrow<py::array>(object);
  const auto fits = [&](int axis, Index size) { return size < 0 || array.shape()[axis] == size; };
  return array.ndim() == 3 && is_aligned(array) && fits(0, first) && fits(1, second) &&
         fits(2, third);
}

// Runs inference and returns (y, state), if the arguments need no conversion. Otherwise it returns
// None, and Python converts them or says what is wrong. A state is None, a tuple if `is_tuple`, or
// else one array.
template <class T>
py::object run_plain(const BoundWeights<T>& bound, py::handle x, py::handle state, bool is_tuple) {
  const Plan& plan = bound.stack->plan({});
  const Index count = std::ssize(plan.states);
  if (bound.is_borrowed || count > 2 || (!is_tuple && count != 1) ||
      !is_plain<T>(x, -1, -1, plan.widths[kInputArray]) ||
      (is_tuple && !state.is_none() &&
       (!PyTuple_CheckExact(state.ptr()) || PyTuple_GET_SIZE(state.ptr()) != count))) {
    return py::none();
  }
  const auto input = py::reinterpret_borrow<Array<T>>(x);
  const bool batch_first = bound.stack->batch_first;
  const SequenceLayout layout{batch_first, input.shape(batch_first ? 1 : 0),
                              input.shape(batch_first ? 0 : 1)};
  const py::tuple finals(count);
  std::array<T*, 2> state_data{};
  for (Index index = 0; index < count; ++index) {
    const auto [slots, width] = plan.states[index];
    const py::handle given =
        is_tuple && !state.is_none() ? py::handle(PyTuple_GET_ITEM(state.ptr(), index)) : state;
    if (!state.is_none() && !is_plain<T>(given, slots, layout.rows, width)) return py::none();
    Array<T> working = new_array<T>({slots, layout.rows, width});
    T* const data = state_data.at(index) = working.mutable_data();
    if (state.is_none()) {
      std::fill_n(data, working.size(), T{0});
    } else {
      std::copy_n(py::reinterpret_borrow<Array<T>>(given).data(), working.size(), data);
    }
    PyTuple_SET_ITEM(finals.ptr(), index, working.release().ptr());
  }
  Array<T> y = new_array<T>(layout.shape(plan.widths[kOutputArray]));
  const Arrays<T> arrays{{layout.view(const_cast<T*>(input.data()), plan.widths[kInputArray]),
                          layout.view(y.mutable_data(), plan.widths[kOutputArray])},
                         std::span(state_data).first(count)};
  // Single steps reuse a workspace. A call takes it under the GIL, so no other call shares it.
  static std::unique_ptr<Workspace<T>> idle;
  auto workspace = idle ? std::move(idle) : std::make_unique<Workspace<T>>();
  without_gil([&] {
    forward<T>(plan, *bound.weights, {.steps = layout.steps, .rows = layout.rows}, arrays,
               *workspace, nullptr);
  });
  if (workspace->buffer_bytes() > kMaxIdleBytes) workspace->release_buffers();
  if (layout.steps == 1) idle = std::move(workspace);
  return py::make_tuple(y, is_tuple ? py::object(finals) : py::object(finals[0]));
}

// Returns the gradients of (x, the states, the parameters). Those of x and of a parameter are None
// if they were not wanted, and the states' then mean nothing.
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
  const py::list d_initial = working_states(plan, call.rows, d_states, "dstate", state_data);
  arrays.states = state_data;
  py::object d_x = py::none();
  if (plan.wanted.input) {
    Array<T> created = new_array<T>(call.shape(plan.widths[kInputArray]));
    arrays.sequences[kInputArray] = call.view(created.mutable_data(), plan.widths[kInputArray]);
    d_x = created;
  }

  Memory<T> gradients = without_gil([&] {
    return backward(plan, *recording.bound->weights, call.batch, arrays, *recording.tape);
  });
  const T* const data = gradients.get();
  const py::capsule owner = owner_of(std::move(gradients));
  py::list d_parameters;
  for (const Parameter& parameter : plan.catalogue.parameters) {
    const std::size_t index = d_parameters.size();
    const T* const start = data + plan.gradients.parameter_starts[index];
    d_parameters.append(plan.wanted.parameter(index)
                            ? py::object(Array<T>(parameter.shape, start, owner))
                            : py::none());
  }
  return py::make_tuple(d_x, d_initial, d_parameters);
}

template <class T>
void bind_sweeps(py::module_& module, const std::string& bits) {
  sealed_class<BoundWeights<T>, std::shared_ptr<BoundWeights<T>>>(module, "Weights" + bits)
      .def("plain", run_plain<T>, py::pos_only())
      .def("forward", run_forward<T>, py::arg("x").noconvert(), py::arg("states"),
           py::arg("lengths"), py::arg("resets"), py::arg("cells"), py::arg("record"),
           py::arg("seed"), py::arg("first_step") = 0, py::arg("wanted") = py::none());
  sealed_class<Recording<T>>(module, "Recording" + bits)
      .def("backward", run_backward<T>, py::pos_only());
}

template <bool kIsBorrowed>
py::object bind_any_weights(const std::shared_ptr<Stack>& stack, const py::list& arrays) {
  return stack->element_bytes == sizeof(float)
             ? py::cast(bind_weights<float>(stack, arrays, kIsBorrowed))
             : py::cast(bind_weights<double>(stack, arrays, kIsBorrowed));
}

py::dict parameter_shapes(const Stack& stack) {
  py::dict shapes;
  for (const auto& [name, shape] : stack.outline().catalogue.parameters) {
    shapes[py::str(name)] = py::tuple(py::cast(shape));
  }
  return shapes;
}

py::list state_shapes(const Stack& stack) {
  py::list shapes;
  for (const auto& [slots, width] : stack.outline().states)
    shapes.append(py::make_tuple(slots, width));
  return shapes;
}

// Returns the fields of the Division that a call in full precision would have.
py::tuple describe_division(Stack& stack, Index steps, Index rows, bool record) {
  require_in_range("steps is", steps, 1, 1 << 24);
  require_in_range("rows is", rows, 1, 1 << 24);
  const Division found = Schedule().assign(stack.plan({record}), stack.element_bytes,
                                           {.steps = steps, .rows = rows}, record, false);
  return py::make_tuple(found.shards, found.shards_at_once, found.lanes, found.row_groups,
                        found.column_parts);
}

}  // namespace

void bind_stack(py::module_& module) {
  bind_sweeps<float>(module, "32");
  bind_sweeps<double>(module, "64");
  sealed_class<Stack, std::shared_ptr<Stack>>(module, "Stack")
      .def("parameter_shapes", parameter_shapes, py::pos_only())
      .def("state_shapes", state_shapes, py::pos_only())
      .def(
          "output_width", [](const Stack& self) { return self.outline().widths[kOutputArray]; },
          py::pos_only())
      .def("graphs", declared_graphs, py::pos_only())
      .def("programs", inference_programs, py::pos_only())
      .def("division", describe_division, py::pos_only())
      .def("stepper", make_stepper, py::pos_only())
      .def("bind", bind_any_weights<false>, py::pos_only())
      .def("borrow", bind_any_weights<true>, py::pos_only());
  module.def("make_stack", [](const py::dict& fields, bool batch_first, Index element_bytes) {
    return std::make_shared<Stack>(fields, batch_first, element_bytes);
  });
}

}  // namespace rnnfast
