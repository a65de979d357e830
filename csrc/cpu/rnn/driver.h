// The CPU driver: runs a whole stack's plan, forward or back through time.
#pragma once

#include "cpu/rnn/schedule.h"
#include "cpu/rnn/tasks.h"

namespace rnnfast {

// What a forward sweep saves for BPTT. BPTT only reads it, so it can be used more than once.
template <class T>
struct Tape {
  Schedule schedule;
  std::vector<Memory<T>> saved;  // indexed by shard, then pass
};

// A sweep's temporary memory. Reusing a workspace avoids allocation for a call of the same size.
template <class T>
struct Workspace {
  Schedule schedule;
  std::array<ReusableBuffer<T>, kSequenceArrays> inner;  // the sequences between passes
  ThreadBuffers<T> threads;

  [[nodiscard]] std::size_t buffer_bytes() const {
    std::size_t bytes = threads.bytes();
    for (const ReusableBuffer<T>& buffer : inner) bytes += buffer.bytes();
    return bytes;
  }
  // Returns the buffers to the pool, from which the next call takes them again.
  void release_buffers() {
    inner = {};
    threads = {};
  }
};

// Allocates and maps all that `forward` needs for inference without lengths, on up to the steps,
// rows and threads of `largest`.
template <class T>
void reserve(const Plan& plan, const Packed<T>& packed, const Batch& largest,
             Workspace<T>& workspace);

// Reads the input array and writes the output array, and the cells array if the plan has one. The
// states are updated in place. `tape` must be an empty tape if the plan records, and null
// otherwise.
template <class T>
void forward(const Plan& plan, const Weights<T>& weights, const Batch& batch, Arrays<T> arrays,
             Workspace<T>& workspace, Tape<T>* tape);

// Reads the gradients of the outputs, and writes that of the input if the plan wants it. Returns
// the parameters' gradients, as in `plan.gradients.parameter_starts`. `plan`, `weights` and `batch`
// must be those of the forward sweep that filled `tape`.
template <class T>
Memory<T> backward(const Plan& plan, const Weights<T>& weights, const Batch& batch,
                   Arrays<T> arrays, const Tape<T>& tape);

}  // namespace rnnfast
