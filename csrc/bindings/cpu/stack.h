// What the bindings of whole-sequence calls and of streams share.
#pragma once

#include "bindings/call.h"
#include "bindings/cpu/core.h"
#include "cpu/rnn/driver.h"

namespace rnnfast {

// A step that needs no more than this keeps its buffers. For a larger one, taking them from the
// pool costs nothing beside the arithmetic.
constexpr std::size_t kMaxIdleBytes = std::size_t{8} << 10;

// A stack's weights, with references to the NumPy arrays that own their memory.
template <class T>
struct BoundWeights {
  std::shared_ptr<Stack> stack;
  std::vector<Array<T>> parameters;
  std::optional<Weights<T>> weights;
  // Borrowed parameters may be written between calls, so each call reads them afresh.
  bool is_borrowed = false;

  [[nodiscard]] std::vector<const T*> addresses() const {
    std::vector<const T*> data;
    data.reserve(parameters.size());
    for (const Array<T>& parameter : parameters) data.push_back(parameter.data());
    return data;
  }
};

py::object make_stepper(const std::shared_ptr<Stack>& stack, const py::list& states);

// These describe each pass. python/rnnfast/_core.pyi gives the formats.
py::list declared_graphs(const Stack& stack, bool resets, bool cells, bool training);
py::list inference_programs(Stack& stack);

}  // namespace rnnfast
