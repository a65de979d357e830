// Converts Python's description of a stack, and of one call to it, for either device.
#pragma once

#include <map>

#include "bindings/support.h"
#include "plan/call.h"

namespace rnnfast {

// A spec with a cache of its plans, one for each Mode and set of wanted gradients. A plan is made
// on first use, under the GIL, and lives as long as the stack.
class Stack {
 public:
  // `fields` are those of a Spec. For a cell that a user wrote, "steps" holds each layer's
  // definition as (arrays, nodes, states, output).
  Stack(const py::dict& fields, bool batch_first, Index element_bytes);

  // `wanted` is None for all gradients, or has a flag for x, one for the state and one for each
  // parameter.
  const Plan& plan(Mode mode, const py::object& wanted = py::none());
  // Returns the shapes of the parameters and states. It has no passes.
  [[nodiscard]] const Plan& outline() const { return outline_; }
  [[nodiscard]] std::vector<Graph> graphs(Mode mode) const;

  const bool batch_first;
  const Index element_bytes;

 private:
  Spec spec_;
  DeclareStep step_;
  Plan outline_;
  std::map<std::pair<std::array<bool, 4>, Wanted>, std::unique_ptr<Plan>> plans_;
};

// The axis order and size of a call's contiguous (steps, rows, width) or (rows, steps, width)
// arrays.
struct SequenceLayout {
  bool batch_first = false;
  Index steps = 0;
  Index rows = 0;

  [[nodiscard]] Shape shape(Index width) const {
    return batch_first ? Shape{rows, steps, width} : Shape{steps, rows, width};
  }

  template <class T>
  Sequence<T> view(T* data, Index width) const {
    if (batch_first) return {data, width, steps * width};
    return {data, rows * width, width};
  }

  // Checks an input array and views it. Const is cast away because the driver uses one type for
  // inputs and outputs, which swap roles in BPTT.
  template <class T>
  Sequence<T> source(py::handle object, const char* name, Index width) const {
    return view(const_cast<T*>(as_array<T>(object, name, shape(width)).data()), width);
  }
};

// A call's checked shape and masks. It owns copies of the lengths and resets, because BPTT reads
// them after the call has returned.
class Call : public SequenceLayout {
 public:
  Call(const Stack& stack, const Shape& x, const py::object& lengths, const py::object& resets,
       std::uint64_t seed, Index first_step);

  Batch batch;

 private:
  void keep_lengths(const Array<Index>& lengths);

  std::vector<Index> lengths_;
  std::vector<std::uint8_t> resets_;
};

}  // namespace rnnfast
