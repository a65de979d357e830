// The objects that the bindings of calls and of streams share.
#pragma once

#include <map>

#include "bindings/support.h"
#include "cpu/driver.h"

namespace rnnfast {

// A spec and its plans. They are made on first use, under the GIL.
class Stack {
 public:
  Stack(Spec spec, bool batch_first, Index element_bytes)
      : batch_first(batch_first), element_bytes(element_bytes), spec_(std::move(spec)) {
    if (element_bytes != sizeof(float) && element_bytes != sizeof(double)) {
      throw py::value_error("dtype must be float32 or float64");
    }
    plan({});
  }

  const Plan& plan(Mode mode) {
    auto& slot = plans_[{mode.record, mode.training, mode.resets, mode.cells}];
    if (!slot) slot = std::make_unique<Plan>(plan_stack(spec_, mode, kLineBytes / element_bytes));
    return *slot;
  }

  const bool batch_first;
  const Index element_bytes;

 private:
  Spec spec_;
  std::map<std::array<bool, 4>, std::unique_ptr<Plan>> plans_;
};

// Weights, with the Python objects that own their memory.
template <class T>
struct BoundWeights {
  std::shared_ptr<Stack> stack;
  std::vector<Array<T>> parameters;
  std::optional<Weights<T>> weights;
};

// How a call's sequences lie in their contiguous arrays.
struct Layout {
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

  // The driver's arrays are not const, because its sources and results swap places in BPTT.
  template <class T>
  Sequence<T> source(py::handle object, const char* name, Index width) const {
    return view(const_cast<T*>(as_array<T>(object, name, shape(width)).data()), width);
  }
};

py::object make_stepper(const std::shared_ptr<Stack>& stack, const py::list& states);

}  // namespace rnnfast
