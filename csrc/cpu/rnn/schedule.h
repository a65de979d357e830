// Cuts a call's rows into shards and its steps into time blocks, as its division says.
#pragma once

#include <span>

#include "cpu/rnn/division.h"
#include "plan/shard.h"

namespace rnnfast {

// A schedule reuses its memory when assigned again, so that a stream's steps allocate nothing.
class Schedule {
 public:
  // Returns the forward sweep's division. `transposes` is set if the weights are not packed.
  Division assign(const Plan& plan, Index weight_bytes, const Batch& call, bool record,
                  bool transposes);
  // Makes room for any inference without lengths that has at most the steps, rows and threads of
  // `largest`. Returns the most rows that a time block can then have, and the most shards.
  std::pair<Index, Index> reserve(const Plan& plan, Index weight_bytes, const Batch& largest);

  [[nodiscard]] std::span<const Shard> shards() const { return std::span(shards_).first(count_); }
  // Returns the division for BPTT, which may have another number of threads.
  [[nodiscard]] Division divide_again() const;

 private:
  std::vector<StepRow> ends_;
  std::vector<Shard> shards_;
  Index count_ = 0;
  Workload load_;
  int thread_limit_ = 0;
};

}  // namespace rnnfast
