// The time loop: one thread's part in one pass over a block of a shard.
#pragma once

#include "cpu/rnn/executor.h"

namespace rnnfast {

// The sum over a shard of every parameter's gradient.
template <class T>
struct GradientSink {
  T* data;
  std::span<const Index> starts;  // by parameter
};

// A thread's team and memory, which is large enough for every pass.
template <class T>
struct ThreadContext {
  Team& team;
  T* scratch;          // shared by the team
  StepRow* positions;  // the thread's own, as is the next
  T* narrow;
};

template <class T>
class PassRunner {
 public:
  PassRunner(const Plan& plan, const Packed<T>& packed, const Batch& batch, const Arrays<T>& arrays,
             const Shard& shard, const ThreadContext<T>& thread);

  // `saved` has a frame for each of the pass's blocks; it is null unless the plan records.
  void forward(const Program& pass, Index block, T* saved);
  void backward(const Program& pass, Index block, T* saved, const GradientSink<T>& sink);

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
  // Copies between a row of a state's buffer and the state array's entry for the shard's `index`.
  void move_state(const Transfer& state, Index index, Index row, bool into_buffer);

  void add_weight_gradient(const WeightGradient& gradient, const GradientSink<T>& sink, bool add);
  std::vector<Matrix<const T>> own_gradients(const WeightGradient& gradient);
  void pack_operand(const Buffer& operand, Range columns, Matrix<T> panels);
  void add_vector_gradient(const VectorGradient& gradient, const GradientSink<T>& sink, bool add);

  const Plan& plan_;
  const Batch& batch_;
  const Arrays<T>& arrays_;
  const Shard& shard_;
  Team& team_;
  const Kernels<T>& kernel_ = kernels<T>();
  const GemmKernels<T>& gemm_;
  Executor<T> executor_;
  RowWindow<T>& window_ = executor_.window;
  Range steps_;  // of the current block
  StepRow* positions_;
  Memory<T> packed_operand_;
  ReusableBuffer<T> narrow_gradients_;
};

}  // namespace rnnfast
