// What the bindings of whole-sequence calls and of streams share.
#pragma once

#include "bindings/call.h"
#include "bindings/cpu/core.h"
#include "cpu/rnn/driver.h"

namespace rnnfast {

// A stack's weights, with references to the NumPy arrays that own their memory.
template <class T>
struct BoundWeights {
  std::shared_ptr<Stack> stack;
  std::vector<Array<T>> parameters;
  std::optional<Weights<T>> weights;
};

py::object make_stepper(const std::shared_ptr<Stack>& stack, const py::list& states);

// These describe each pass. python/rnnfast/_core.pyi gives the formats.
py::list inference_graphs(const Stack& stack, bool resets, bool cells);
py::list inference_programs(Stack& stack);

}  // namespace rnnfast
