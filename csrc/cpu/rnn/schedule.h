// How a call's work is cut up: batch rows into shards, time into blocks, columns between threads.
#pragma once

#include <algorithm>
#include <span>

#include "plan/shard.h"

namespace rnnfast {

// Shards or legs that run side by side can each have a team, up to this many.
constexpr int kMaxTeams = 16;

// Whether weights that a team shares by columns are still in its cores' caches when next used.
bool stays_in_cache(Index bytes, int team_size);

// Assigning again reuses the memory, so that a stream's steps allocate none.
class Schedule {
 public:
  // `lengths` is empty when every row has all the steps. With `record`, the result does not depend
  // on the thread count, because the shards and blocks fix the order of the weight gradients' sums.
  void assign(const Plan& plan, Index weight_bytes, Index steps, Index batch,
              std::span<const Index> lengths, bool record);

  [[nodiscard]] std::span<const Shard> shards() const { return std::span(shards_).first(count_); }
  // Whether the plan's legs go to different threads, each a block behind the one before.
  [[nodiscard]] bool is_pipeline() const { return is_pipeline_; }
  // Threads that can share one shard's columns with profit.
  [[nodiscard]] int max_team_size() const { return max_team_size_; }
  // Multiply-adds, forward.
  [[nodiscard]] Index work() const { return work_; }

 private:
  std::vector<StepRow> ends_;
  std::vector<Shard> shards_;
  Index count_ = 0;
  bool is_pipeline_ = false;
  int max_team_size_ = 1;
  Index work_ = 0;
};

}  // namespace rnnfast
