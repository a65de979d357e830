// The time loop: runs one thread's part of one pass over one time block of a shard.
#pragma once

#include "cpu/rnn/executor.h"
#include "cpu/rnn/gradients.h"
#include "plan/shard.h"

namespace rnnfast {

// The weight gradient packs this many panels of an operand at a time.
constexpr Index kOperandPanels = 8;

template <class T>
Index packed_operand_size(Index block_rows) {
  return kOperandPanels * (block_rows | 1) * kPanel<T>;
}

// A thread's place in its team, and its buffers, which are large enough for every pass.
//
// A team is a grid. Each of its row groups takes some of the rows, and splits their columns. In the
// time loop those are rows of the batch, and outside it they are a run of the time block's rows.
template <class T>
struct ThreadContext {
  Team& team;
  Team& row_group;
  Team& packers;       // the row group, or this thread alone
  T* scratch;          // Area::kScratch, shared by the team
  T* packed_operand;   // shared by the packers
  StepRow* positions;  // one for each row of a time block; private to the thread
  T* narrow;           // Area::kNarrow, private to the thread
  T* shared_narrow;    // the same, shared by the row group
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
  // Adds the terms that `backward` left in `deferred` to the gradients of the pass's inputs.
  void add_deferred(const Program& pass);

  // Unless this is empty, `backward` writes to these arrays in turn, where it would add to others.
  std::span<const Sequence<T>> deferred;

 private:
  void run(const Phases& phases, Index weights);
  void begin_block(const Program& pass, Index block, T* saved);
  void read_ahead(const Program& pass, Sweep sweep, Index block, const T* saved);
  // These select the row group's rows of the time block, or of one step.
  void select_block();
  void select_step(Index step);
  [[nodiscard]] Index first_previous_row(Index step) const;
  [[nodiscard]] Index block_rows() const {
    return shard_.rows_before(steps_.end) - shard_.rows_before(steps_.begin);
  }
  // Returns the row group's sequences that have this step, by their index in the shard.
  [[nodiscard]] Range own_sequences(Index step) const {
    return sequences_.within({0, shard_.active(step)});
  }
  [[nodiscard]] Range own_columns(Index width) const {
    return column_range<T>(width, row_group_.rank, row_group_.size);
  }
  // Row groups own different rows inside the time loop and outside it.
  void exchange_rows() {
    if (groups_ > 1) team_.barrier();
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
  Team& row_group_;
  Team& packers_;
  Index groups_ = team_.size / row_group_.size;
  Index group_ = team_.rank / row_group_.size;
  Range sequences_;
  const Kernels<T>& kernel_ = kernels<T>();
  const GemmKernels<T>& gemm_;
  Executor<T> executor_;
  RowWindow<T>& window_ = executor_.window;
  Range steps_;  // the steps of the current time block
  StepRow* positions_;
  T* packed_operand_;
  ReusableBuffer<T> narrow_gradients_;
};

}  // namespace rnnfast
