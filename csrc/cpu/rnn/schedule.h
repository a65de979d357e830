// Decides how a call is divided between threads, and how time is cut into blocks.
//
// There are three ways to use several cores. In order of preference:
//
//   Rows      Each shard of batch rows runs the whole stack, and never waits. Every core
//             reads all the weights, so they must about fit its L2 cache.
//   Pipeline  Each layer is a pipeline stage that runs one time block behind the layer
//             below. It is for long unidirectional calls with too few rows for shards.
//   Columns   A team splits each gate's columns. A core reads only its own share of the
//             weights, but the team needs a barrier at every step.
//
// Spare threads join the shards or pipeline stages as teams. A time block is a run of steps with
// about one row for each 4 KiB of a pass's weights, from 96 to 768 rows. A pipeline's are shorter.
//
// Example: inference with a two-layer float32 LSTM whose input is as wide as its state, for 100
// steps, on 8 cores with 1 MiB of L2 each.
//
//   width  batch  recurrent weights  schedule                           time block
//   128    32     256 KiB a layer    8 shards of 4 rows                 25 steps
//   128    1      256 KiB a layer    a pipeline of 2 teams of 3         12 steps
//   1024   32     16 MiB a layer     1 team of 8, 128 columns a thread  20 steps
#pragma once

#include <algorithm>
#include <span>

#include "plan/shard.h"

namespace rnnfast {

// Up to this many shards or pipeline stages can each have a team of several threads.
constexpr int kMaxTeams = 16;

// Returns whether weights that a team splits by columns are still in its L2 caches when next used.
bool stays_in_cache(Index bytes, int team_size);

// A schedule reuses its memory when assigned again, so that a stream's steps allocate nothing.
class Schedule {
 public:
  // `weight_bytes` is the size of one weight. With `record`, the result does not depend on the
  // thread count, because the shards and time blocks fix the order in which weight gradients are
  // summed.
  void assign(const Plan& plan, Index weight_bytes, const Batch& call, bool record);
  // Makes room for any inference without lengths that has at most the steps, rows and threads of
  // `largest`. Returns the most rows that a time block can then have, and the most teams.
  std::pair<Index, Index> reserve(const Plan& plan, Index weight_bytes, const Batch& largest);

  [[nodiscard]] std::span<const Shard> shards() const { return std::span(shards_).first(count_); }
  // Returns whether the pipeline stages run on different teams, each a time block behind the last.
  [[nodiscard]] bool is_pipeline() const { return is_pipeline_; }
  // Returns the most threads between which it pays to split one shard's columns.
  [[nodiscard]] int max_team_size() const { return max_team_size_; }
  // Returns the number of multiply-adds in the forward sweep.
  [[nodiscard]] Index work() const { return work_; }
  // Returns the batch's limit on threads.
  [[nodiscard]] int thread_limit() const { return thread_limit_; }

 private:
  std::vector<StepRow> ends_;
  std::vector<Shard> shards_;
  Index count_ = 0;
  bool is_pipeline_ = false;
  int max_team_size_ = 1;
  Index work_ = 0;
  int thread_limit_ = 0;
};

}  // namespace rnnfast
