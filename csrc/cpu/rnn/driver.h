// Runs a whole stack, forward or back through time.
#pragma once

#include "cpu/rnn/schedule.h"
#include "cpu/rnn/weights.h"

namespace rnnfast {

// What a forward sweep leaves for BPTT. BPTT only reads it, so it can be used more than once.
template <class T>
struct Tape {
  Schedule schedule;
  std::vector<Memory<T>> saved;  // by shard, then pass
};

// What a sweep works in. A sweep that is given a used one allocates nothing, unless it is larger.
template <class T>
struct Workspace {
  Schedule schedule;
  std::array<ReusableBuffer<T>, kSequenceArrays> inner;  // the sequences between passes
  ReusableBuffer<T> scratch;
  ReusableBuffer<T> narrow;
  ReusableBuffer<StepRow> positions;
};

// Reads the input array; writes the output array, and the cells if the plan has them.
// `tape` is given exactly when the plan records.
template <class T>
void forward(const Plan& plan, const Weights<T>& weights, const Batch& batch, Arrays<T> arrays,
             Workspace<T>& workspace, Tape<T>* tape);

// Reads the gradients of the outputs and writes the input's. Returns the parameters', end to end.
template <class T>
Memory<T> backward(const Plan& plan, const Weights<T>& weights, const Batch& batch,
                   Arrays<T> arrays, const Tape<T>& tape);

}  // namespace rnnfast
