#include "cpu/rnn/schedule.h"

#include <bit>

#include "platform/system.h"
#include "platform/threads.h"
#include "platform/topology.h"

namespace rnnfast {
namespace {

// With fewer rows than this, a shard's GEMM is bound by loading the weights.
constexpr Index kMinRows = 4;

// Numbers of weights. `recurrent` and `pass` are the largest in any one pass, and `total` covers
// all passes; for a pass with few weights it counts the cost of the pointwise maths instead.
struct WeightCounts {
  Index recurrent = 0;
  Index pass = 0;
  Index total = 0;
  bool has_step_barriers = false;
};

WeightCounts count_weights(const Plan& plan) {
  // One pointwise operation costs about this many multiply-adds.
  constexpr Index kPointwiseWork = 4;
  WeightCounts weights;
  for (const Program& pass : plan.passes) {
    weights.recurrent = std::max(weights.recurrent, pass.recurrent_weights);
    weights.pass = std::max(weights.pass, pass.recurrent_weights + pass.hoisted_weights);
    weights.total +=
        std::max(pass.recurrent_weights + pass.hoisted_weights, pass.elements * kPointwiseWork);
    weights.has_step_barriers |= pass.step_reads_across;
  }
  return weights;
}

// Splits the batch rows whenever each core can keep most of the recurrent weights in its L2 cache,
// because shards never wait for each other. A recording call ignores the thread count, as the
// shards fix the order in which gradients are summed.
Index count_shards(const WeightCounts& weights, Index weight_bytes, Index batch, int threads,
                   bool record) {
  constexpr Index kGoodRows = 8;
  // With kStreamingRows, a GEMM lasts long enough to prefetch all the next one's weights.
  constexpr Index kStreamingRows = 16;
  // Each shard needs its own copy of the weight gradients, so their number is capped.
  constexpr Index kMaxRecordedShards = 16;
  // Weights that fill most of the cache are partly reloaded at each step, which takes more rows to
  // amortise.
  const Index bytes = weights.recurrent * weight_bytes;
  Index min_rows = bytes > l2_bytes() * 6 / 10 ? kGoodRows : kMinRows;
  if (bytes > l2_bytes() || weights.pass * weight_bytes > 2 * l2_bytes()) min_rows = kStreamingRows;
  if (batch < 2 * min_rows || bytes > 2 * l2_bytes() ||
      weights.pass * weight_bytes > 4 * l2_bytes()) {
    return 1;
  }
  if (!record) return std::min<Index>(threads, batch / min_rows);
  static const auto cores = static_cast<Index>(std::bit_ceil<std::size_t>(configured_processors()));
  const auto by_rows =
      static_cast<Index>(std::bit_floor<std::size_t>(batch / std::max(min_rows, kGoodRows)));
  return std::min({std::max<Index>(by_rows, 2), cores, kMaxRecordedShards});
}

// A time block should stay in cache, but be long enough to amortise reading the hoisted weights and
// updating the weight gradients, which happen once a block.
Index max_block_rows(const WeightCounts& weights, Index weight_bytes) {
  return std::clamp<Index>(weights.pass * weight_bytes / 4096, 96, 768);
}

// With too few rows for shards, splitting columns costs a barrier at every step. A pipeline of
// layers synchronises only once a time block.
bool suits_pipeline(const Plan& plan, const WeightCounts& weights, Index weight_bytes,
                    Index steps) {
  constexpr Index kMinSteps = 32;
  const Index pipeline_stages = std::ssize(plan.pipeline_starts) - 1;
  return pipeline_stages > 1 && pipeline_stages <= kMaxTeams && steps >= kMinSteps &&
         weights.pass * weight_bytes <= l2_bytes() &&
         std::ranges::none_of(plan.passes, &Program::reverse);
}

int largest_team(const WeightCounts& weights, Index weight_bytes, Index rows, int threads) {
  // A thread's share of a step should take longer than the barrier after it. A single row is bound
  // by loading the weights, so it counts as three.
  constexpr Index kStepWorkPerThread = 60000;
  if (!weights.has_step_barriers) return threads;
  return static_cast<int>(std::clamp<Index>(
      weights.recurrent * weight_bytes / 4 * std::max<Index>(rows, 3) / kStepWorkPerThread, 1,
      kMaxThreads));
}

}  // namespace

bool stays_in_cache(Index bytes, int team_size) { return 2 * bytes < l2_bytes() * team_size; }

void Schedule::assign(const Plan& plan, Index weight_bytes, const Batch& call, bool record) {
  const Index steps = call.steps;
  const Index batch = call.rows;
  const std::span<const Index> lengths = call.lengths;
  sort_by_length(steps, batch, lengths, ends_);
  Index rows = 0;
  for (const StepRow& end : ends_) rows += end.step;

  const WeightCounts weights = count_weights(plan);
  work_ = static_cast<Index>(
      std::min(static_cast<double>(rows) * static_cast<double>(weights.total), 0x1p60));
  thread_limit_ = call.threads;
  const int threads = threads_for(work_, thread_limit_);
  const Index count = count_shards(weights, weight_bytes, batch, threads, record);
  if (count > std::ssize(shards_)) shards_.resize(count);
  count_ = count;
  max_team_size_ = largest_team(weights, weight_bytes, batch / count, threads);

  // Without lengths, a shard takes consecutive rows, which avoids false sharing. With lengths, the
  // sorted rows are dealt round-robin, which balances the work.
  const std::span<const StepRow> ends = ends_;
  Index block_rows = max_block_rows(weights, weight_bytes);
  is_pipeline_ = count == 1 && suits_pipeline(plan, weights, weight_bytes, steps) &&
                 (record ? work_ >= 2 * kWorkPerThread : threads > 1);
  // Short blocks fill and drain the pipeline sooner. Training uses longer ones, because BPTT
  // updates all the weight gradients once a block.
  if (is_pipeline_) block_rows = std::min(block_rows, std::max<Index>(rows / (record ? 4 : 8), 6));
  for (Index shard = 0; shard < count; ++shard) {
    if (lengths.empty()) {
      const Index first = batch * shard / count;
      shards_[shard].assign(ends.subspan(first, batch * (shard + 1) / count - first), 1,
                            block_rows);
    } else {
      shards_[shard].assign(ends.subspan(shard), count, block_rows);
    }
  }
}

std::pair<Index, Index> Schedule::reserve(const Plan& plan, Index weight_bytes,
                                          const Batch& largest) {
  l2_bytes();  // Its first call takes a lock.
  ends_.resize(largest.rows);
  const Index shards = std::clamp<Index>(largest.rows / kMinRows, 1, largest.threads);
  if (shards > std::ssize(shards_)) shards_.resize(shards);
  for (Shard& shard : shards_) shard.reserve(largest.steps, largest.rows);
  // A block ends with the step that fills it.
  const Index block_rows = max_block_rows(count_weights(plan), weight_bytes) + largest.rows - 1;
  const Index tasks = std::max<Index>(shards, std::ssize(plan.pipeline_starts) - 1);
  return {std::min(largest.steps * largest.rows, block_rows),
          std::min<Index>(tasks, largest.threads)};
}

}  // namespace rnnfast
