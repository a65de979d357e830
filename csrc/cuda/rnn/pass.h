// Records the launches of each pass. There are a few for each time block, however many steps it
// has.
#pragma once

#include "cuda/rnn/encoder.h"
#include "plan/shard.h"

namespace rnnfast::gpu {

class PassWriter {
 public:
  // `queue`, `plan`, `batch` and `shard` must outlive the writer.
  PassWriter(const Queue& queue, const Plan& plan, const float* weights, const Batch& batch,
             const Arrays<float>& arrays, const Shard& shard, bool backward);

  // `saved` is the pass's Area::kSaved for all time blocks, one after another, in GPU memory.
  void forward(const Program& pass, float* saved);
  void backward(const Program& pass, float* saved, const Parameters& gradients);
  void run() { commands_.run(); }

 private:
  void allocate(const Queue& queue, bool backward);
  void sum_vectors();
  BlockRows describe_block(Index block, bool reverse);
  void select_block(const Program& pass, Index block, float* saved);

  void move_sequences(const std::vector<Transfer>& transfers, MoveCode::Direction direction);
  // `first_row` is the buffer row that corresponds to the first row of the time block.
  void move_states(const std::vector<Transfer>& states, MoveCode::RowFilter filter,
                   MoveCode::Direction direction, Index first_row = 0);

  void add_weight_gradient(const WeightGradient& gradient, const Parameters& gradients);
  void add_vector_gradients(const std::vector<VectorGradient>& list, const Parameters& gradients);

  const Plan& plan_;
  const Batch& batch_;
  Arrays<float> arrays_;
  const Shard& shard_;
  Parameters weights_;
  std::vector<Index> vector_starts_;
  CommandList commands_;
  Encoder encoder_;
  std::array<std::vector<BlockRows>, 2> blocks_;  // indexed by direction, and filled on first use
  float* gathered_states_ = nullptr;              // allocated only for BPTT with lengths
};

}  // namespace rnnfast::gpu
