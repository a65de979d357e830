#include "cpu/rnn/schedule.h"

#include "platform/threads.h"

namespace rnnfast {

Division Schedule::assign(const Plan& plan, Index weight_bytes, const Batch& call, bool record,
                          bool transposes) {
  sort_by_length(call.steps, call.rows, call.lengths, ends_);
  Index frames = 0;
  for (const StepRow& end : ends_) frames += end.step;
  load_ = Workload(plan, weight_bytes, call, frames, record);
  thread_limit_ = call.threads;
  // Transposing a weight in place costs about as much as multiplying this many rows by it.
  constexpr Index kTransposeRows = 8;
  const Index work = load_.work() + (transposes ? load_.work() / call.rows * kTransposeRows : 0);
  const Division division = divide(load_, machine(), threads_for(work, thread_limit_));
  count_ = division.shards;
  if (count_ > std::ssize(shards_)) shards_.resize(count_);

  // Without lengths, a shard takes consecutive rows, which avoids false sharing. With lengths, the
  // sorted rows are dealt round-robin, which balances the work.
  const std::span<const StepRow> ends = ends_;
  const Index block_rows = load_.block_rows(division.lanes > 1);
  for (Index shard = 0; shard < count_; ++shard) {
    if (call.lengths.empty()) {
      const Index first = call.rows * shard / count_;
      shards_[shard].assign(ends.subspan(first, call.rows * (shard + 1) / count_ - first), 1,
                            block_rows);
    } else {
      shards_[shard].assign(ends.subspan(shard), count_, block_rows);
    }
  }
  return division;
}

Division Schedule::divide_again() const {
  return divide(load_, machine(), threads_for(load_.work(), thread_limit_));
}

std::pair<Index, Index> Schedule::reserve(const Plan& plan, Index weight_bytes,
                                          const Batch& largest) {
  ends_.resize(largest.rows);
  const Index most = largest.threads > 1 ? largest.threads * kMaxShardsPerThread : 1;
  const Index shards = std::clamp<Index>(largest.rows, 1, most);
  if (shards > std::ssize(shards_)) shards_.resize(shards);
  for (Shard& shard : shards_) shard.reserve(largest.steps, largest.rows);
  const Index frames = largest.steps * largest.rows;
  // A block ends with the step that fills it.
  const Index block_rows = Workload(plan, weight_bytes, largest, frames, false).block_rows(false);
  return {std::min(frames, block_rows + largest.rows - 1), shards};
}

}  // namespace rnnfast
