// Writes the launches of each pass: a few for every block of steps, and none for a step.
#pragma once

#include "cuda/rnn/encoder.h"
#include "plan/shard.h"

namespace rnnfast::gpu {

class PassWriter {
 public:
  PassWriter(const Queue& queue, const Plan& plan, const float* weights, const Batch& batch,
             const Arrays<float>& arrays, const Shard& shard, bool backward);

  // `saved` has a frame for each block.
  void forward(const Program& pass, float* saved);
  void backward(const Program& pass, float* saved, const Parameters& gradients);
  void run() { commands_.run(); }

 private:
  void allocate(const Queue& queue, bool backward);
  void sum_vectors();
  BlockRows describe_block(Index block, bool reverse);
  void select_block(const Program& pass, Index block, float* saved);

  void move_sequences(const std::vector<Transfer>& transfers, MoveCode::Direction direction);
  // `first_row` is that of the buffers which goes with the block's first.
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
  std::array<std::vector<BlockRows>, 2> blocks_;  // by direction, once needed
  float* gathered_states_ = nullptr;              // only where rows end early
};

}  // namespace rnnfast::gpu
