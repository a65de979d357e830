// A stack that is ready for inference. It never changes, so any number of streams and threads may
// share it.
#pragma once

#include "cpu/rnn/weights.h"

namespace rnnfast {

template <class T>
struct PackedModel {
  // The parameters are packed here, and never read again. `threads` is as in a Batch.
  PackedModel(Plan planned, std::vector<const T*> parameters, int threads)
      : plan(std::move(planned)),
        weights(plan.catalogue, std::move(parameters)),
        packed(weights.packed(Sweep::kForward, threads)) {
    for (const auto& [slots, width] : plan.states) start.resize(start.size() + slots * width);
  }

  const Plan plan;
  const Weights<T> weights;
  const Packed<T>& packed;
  // The state from which a row starts: each slot of the first array, then of the second, and so on.
  std::vector<T> start;

  [[nodiscard]] Index input_size() const { return plan.widths[kInputArray]; }
  [[nodiscard]] Index output_size() const { return plan.widths[kOutputArray]; }
  [[nodiscard]] Index state_size() const { return std::ssize(start); }
};

}  // namespace rnnfast
