// The time loop: runs one thread's part of one pass over one time block of a shard.
#pragma once

#include "cpu/rnn/executor.h"
#include "cpu/rnn/gradients.h"

namespace rnnfast {

// A thread's team and buffers. The buffers belong to the sweep's workspace, and are large enough
// for every pass.
template <class T>
struct ThreadContext {
  Team& team;
  T* scratch;          // Area::kScratch, shared by the team
  StepRow* positions;  // one for each row of a time block; private to the thread
  T* narrow;           // Area::kNarrow, private to the thread
};

template <class T>
class PassRunner {
 public:
  // The runner keeps references to the arguments, which must outlive it.
  PassRunner(const Plan& plan, const Packed<T>& packed, const Batch& batch, const Arrays<T>& arrays,
             const Shard& shard, const ThreadContext<T>& thread);

  // Every thread of the team must make the same calls. `saved` is the pass's Area::kSaved for all
  // time blocks, one after another; it is null unless the plan records.
  void forward(const Program& pass, Index block, T* saved);
  void backward(const Program& pass, Index block, T* saved, const Gradients<T>& sink);

 private:
  void run(const Phases& phases, Index weights);
  void begin_block(const Program& pass, Index block, T* saved);
  void select_block();
  void select_step(Index step);
  [[nodiscard]] Range own_columns(Index width) const {
    return column_range<T>(width, team_.rank, team_.size);
  }

  void gather(const std::vector<Transfer>& transfers);
  void scatter(const std::vector<Transfer>& transfers);
  // Copies this thread's columns between row `row` of a state's buffer and the caller's state for
  // the shard's `index`th sequence.
  void move_state(const Transfer& state, Index index, Index row, bool into_buffer);

  void add_weight_gradient(const WeightGradient& gradient, const Gradients<T>& sink, bool add);
  std::vector<Matrix<const T>> own_gradients(const WeightGradient& gradient);
  void pack_operand(const Buffer& operand, Range columns, Matrix<T> panels);
  void add_vector_gradient(const VectorGradient& gradient, const Gradients<T>& sink);

  const Plan& plan_;
  const Batch& batch_;
  const Arrays<T>& arrays_;
  const Shard& shard_;
  Team& team_;
  const Kernels<T>& kernel_ = kernels<T>();
  const GemmKernels<T>& gemm_;
  Executor<T> executor_;
  RowWindow<T>& window_ = executor_.window;
  Range steps_;  // the steps of the current time block
  StepRow* positions_;
  Memory<T> packed_operand_;
  ReusableBuffer<T> narrow_gradients_;
};

}  // namespace rnnfast
