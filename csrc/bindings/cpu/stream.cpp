// Binds the stepping of streams. A stepper reuses its buffers, so that a step allocates nothing.
#include <numeric>

#include "bindings/cpu/stack.h"

namespace rnnfast {
namespace {

template <class T>
class Stepper {
 public:
  // `states` are the streams' own arrays, each (slots, streams, width). A call that succeeds
  // updates them in place.
  Stepper(std::shared_ptr<Stack> stack, const py::list& states)
      : stack_(std::move(stack)), plan_(stack_->plan({})) {
    if (states.size() != plan_.states.size() || states.empty()) {
      throw py::value_error("state has the wrong number of arrays");
    }
    const Array<T> first = as_array<T>(states[0], "state");
    streams_ = first.ndim() == 3 ? first.shape(1) : 0;
    for (const auto& [slots, width] : plan_.states) {
      states_.push_back(as_array<T>(states[states_.size()], "state", {slots, streams_, width}));
      working_.push_back(allocate<T>(states_.back().size(), 1, Use::kResult));
      working_data_.push_back(working_.back().get());
    }
    rows_.reserve(streams_);
    is_chosen_.resize(streams_);
  }

  Array<T> step(const BoundWeights<T>& bound, py::handle x, py::handle rows, py::handle out,
                const py::object& call) {
    const BusyGuard guard(busy_, "stream");
    const Index count = choose(rows);
    const Array<T> input = as_array<T>(x, "x", {count, input_width()});
    Array<T> output =
        out.is_none() ? new_array<T>({count, output_width()}) : checked_out(out, input);
    const auto row_stride = static_cast<Index>(output.strides(0) / output.itemsize());
    advance(bound, 1, {const_cast<T*>(input.data()), 0, input_width()},
            {output.mutable_data(), 0, row_stride});
    last_call_ = call;
    return output;
  }

  Array<T> run(const BoundWeights<T>& bound, py::handle chunk, py::handle rows,
               const py::object& call) {
    const BusyGuard guard(busy_, "stream");
    const Index count = choose(rows);
    const Array<T> input = as_array<T>(chunk, "chunk");
    if (input.ndim() != 3) {
      const std::string axes =
          stack_->batch_first ? std::to_string(count) + ", T" : "T, " + std::to_string(count);
      throw py::value_error("chunk has shape " + describe(shape_of(input)) + ", but must be (" +
                            axes + ", " + std::to_string(input_width()) + ")");
    }
    const SequenceLayout layout{stack_->batch_first, input.shape(stack_->batch_first ? 1 : 0),
                                count};
    const Sequence<T> source = layout.source<T>(chunk, "chunk", input_width());
    Array<T> output = new_array<T>(layout.shape(output_width()));
    advance(bound, layout.steps, source, layout.view(output.mutable_data(), output_width()));
    last_call_ = call;
    return output;
  }

  // Restores the state from before `call`, if that is the latest call and it succeeded. Python runs
  // a signal's handler only once the call has returned, and the handler may raise an error.
  void undo(py::handle call) {
    if (!call.is(last_call_)) return;
    last_call_ = py::object();
    for_each_state_row([](T* kept, T* earlier, Index width) { std::copy_n(earlier, width, kept); });
  }

 private:
  [[nodiscard]] Index input_width() const { return plan_.widths[kInputArray]; }
  [[nodiscard]] Index output_width() const { return plan_.widths[kOutputArray]; }

  Index choose(py::handle rows) {
    last_call_ = py::object();
    if (rows.is_none()) {
      rows_.resize(streams_);
      std::iota(rows_.begin(), rows_.end(), 0);
      return streams_;
    }
    const Array<Index> given = as_array<Index>(rows, "rows");
    rows_.assign(given.data(), given.data() + given.size());
    is_chosen_.assign(streams_, false);
    for (const Index row : rows_) {
      require_in_range("rows holds", row, 0, streams_ - 1);
      if (is_chosen_[row]) throw py::value_error("rows holds " + std::to_string(row) + " twice");
      is_chosen_[row] = true;
    }
    return given.size();
  }

  // Checks the caller's output array. Its rows may be strided, as in one step of an (N, T, width)
  // array.
  [[nodiscard]] Array<T> checked_out(py::handle out, const Array<T>& input) const {
    if (!py::array_t<T>::check_(out)) {
      throw py::type_error("out must be a NumPy array of " +
                           std::string(py::str(py::dtype::of<T>())));
    }
    auto output = py::reinterpret_borrow<Array<T>>(out);
    const Index rows = input.shape(0);
    require_shape(output, "out", std::array<py::ssize_t, 2>{rows, output_width()});
    if (rows == 0) return output;
    const Index row_bytes = output_width() * output.itemsize();
    if (!output.writeable() || !is_aligned(output) || (rows > 1 && output.strides(0) < row_bytes) ||
        (output_width() > 1 && output.strides(1) != output.itemsize())) {
      throw py::value_error("out must be writable, with contiguous rows in rising order");
    }
    const auto from = reinterpret_cast<std::uintptr_t>(input.data());
    const auto to = reinterpret_cast<std::uintptr_t>(output.data());
    if (to < from + input.nbytes() && from < to + (rows - 1) * output.strides(0) + row_bytes) {
      throw py::value_error("out overlaps x: use separate arrays");
    }
    return output;
  }

  // Runs the chosen rows on a copy of their state, so that an interrupted call changes nothing.
  void advance(const BoundWeights<T>& bound, Index steps, Sequence<T> input, Sequence<T> output) {
    if (bound.stack != stack_) throw py::value_error("the weights are another layer's");
    const Batch batch{.steps = steps, .rows = std::ssize(rows_)};
    const Arrays<T> arrays{{input, output}, working_data_};
    for_each_state_row([](T* kept, T* working, Index width) { std::copy_n(kept, width, working); });
    // A server may have thousands of idle streams, so a chunk's workspace lasts only for its call.
    Workspace<T> of_chunk;
    Workspace<T>& workspace = steps == 1 ? workspace_ : of_chunk;
    without_gil([&] { forward<T>(plan_, *bound.weights, batch, arrays, workspace, nullptr); });
    if (workspace_.buffer_bytes() > kMaxIdleBytes) workspace_.release_buffers();
    // The swap leaves the earlier state in the working copy, for `undo`.
    for_each_state_row(
        [](T* kept, T* working, Index width) { std::swap_ranges(kept, kept + width, working); });
  }

  // Calls body(the stream's own row, its working copy, width) for each chosen row of each state.
  template <class Body>
  void for_each_state_row(const Body& body) {
    for (std::size_t array = 0; array < states_.size(); ++array) {
      const auto [slots, width] = plan_.states[array];
      T* working = working_data_[array];
      for (Index slot = 0; slot < slots; ++slot) {
        for (const Index row : rows_) {
          T* const kept = states_[array].mutable_data() + (slot * streams_ + row) * width;
          body(kept, working, width);
          working += width;
        }
      }
    }
  }

  std::shared_ptr<Stack> stack_;
  const Plan& plan_;
  Index streams_ = 0;
  std::vector<Array<T>> states_;
  std::vector<Memory<T>> working_;
  std::vector<T*> working_data_;
  std::vector<Index> rows_;
  std::vector<bool> is_chosen_;
  Workspace<T> workspace_;  // for single steps
  py::object last_call_;    // identifies the call that `undo` can take back, if any
  bool busy_ = false;
};

template <class T>
void bind_stepper(py::module_& module, const char* name) {
  sealed_class<Stepper<T>>(module, name)
      .def("step", &Stepper<T>::step, py::pos_only())
      .def("run", &Stepper<T>::run, py::pos_only())
      .def("undo", &Stepper<T>::undo, py::pos_only());
}

}  // namespace

py::object make_stepper(const std::shared_ptr<Stack>& stack, const py::list& states) {
  if (stack->element_bytes == sizeof(float)) {
    return py::cast(std::make_unique<Stepper<float>>(stack, states));
  }
  return py::cast(std::make_unique<Stepper<double>>(stack, states));
}

void bind_stream(py::module_& module) {
  bind_stepper<float>(module, "Stepper32");
  bind_stepper<double>(module, "Stepper64");
}

}  // namespace rnnfast
