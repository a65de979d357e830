#include "cpu/rnn/schedule.h"

#include <bit>

#include "platform/threads.h"
#include "platform/topology.h"

namespace rnnfast {
namespace {

// The largest pass's weights, in elements.
struct WeightCounts {
  Index recurrent = 0;
  Index pass = 0;
  Index total = 0;
};

WeightCounts count_weights(const Plan& plan) {
  WeightCounts weights;
  for (const Program& pass : plan.passes) {
    weights.recurrent = std::max(weights.recurrent, pass.recurrent_weights);
    weights.pass = std::max(weights.pass, pass.recurrent_weights + pass.hoisted_weights);
    weights.total += pass.recurrent_weights + pass.hoisted_weights;
  }
  return weights;
}

// Rows are split while each core can keep most of the recurrent weights: then no thread ever waits.
Index count_shards(const WeightCounts& weights, Index weight_bytes, Index batch, Index work,
                   bool record) {
  constexpr Index kMinRows = 4;  // below this, a product waits on its loads of the weights
  constexpr Index kGoodRows = 8;
  constexpr Index kStreamingRows = 16;      // enough work to fetch all the next weights meanwhile
  constexpr Index kMaxRecordedShards = 16;  // each has its own weight gradients
  // Weights that fill most of the cache are partly fetched again at each step: more rows hide that.
  const Index bytes = weights.recurrent * weight_bytes;
  Index min_rows = bytes > l2_bytes() * 6 / 10 ? kGoodRows : kMinRows;
  if (bytes > l2_bytes() || weights.pass * weight_bytes > 2 * l2_bytes()) min_rows = kStreamingRows;
  if (batch < 2 * min_rows || bytes > 2 * l2_bytes() ||
      weights.pass * weight_bytes > 4 * l2_bytes()) {
    return 1;
  }
  if (!record) return std::min<Index>(threads_for(work), batch / min_rows);
  static const auto cores = static_cast<Index>(std::bit_ceil<std::size_t>(configured_processors()));
  const auto by_rows =
      static_cast<Index>(std::bit_floor<std::size_t>(batch / std::max(min_rows, kGoodRows)));
  return std::min({std::max<Index>(by_rows, 2), cores, kMaxRecordedShards});
}

// A block should stay in cache, but also be long enough to pay for the pass over the hoisted
// weights, and over the weights' gradients, that each block makes.
Index max_block_rows(const WeightCounts& weights, Index weight_bytes) {
  return std::clamp<Index>(weights.pass * weight_bytes / 4096, 96, 768);
}

// Too few rows to split leave a team waiting on each other at every step. Layers can overlap
// instead, and meet once a block.
bool suits_pipeline(const Plan& plan, const WeightCounts& weights, Index weight_bytes,
                    Index steps) {
  constexpr Index kMinSteps = 32;
  const Index pipeline_stages = std::ssize(plan.pipeline_starts) - 1;
  return pipeline_stages > 1 && pipeline_stages <= kMaxTeams && steps >= kMinSteps &&
         weights.pass * weight_bytes <= l2_bytes() &&
         std::ranges::none_of(plan.passes, &Program::reverse);
}

int largest_team(const WeightCounts& weights, Index weight_bytes, Index rows, Index work) {
  // A thread's share of a step should take longer than the barrier after it. A lone row is
  // limited by loading the weights, and takes as long as three.
  constexpr Index kStepWorkPerThread = 60000;
  if (weights.recurrent == 0) return threads_for(work);
  return static_cast<int>(std::clamp<Index>(
      weights.recurrent * weight_bytes / 4 * std::max<Index>(rows, 3) / kStepWorkPerThread, 1,
      kMaxThreads));
}

}  // namespace

bool stays_in_cache(Index bytes, int team_size) { return 2 * bytes < l2_bytes() * team_size; }

void Schedule::assign(const Plan& plan, Index weight_bytes, Index steps, Index batch,
                      std::span<const Index> lengths, bool record) {
  sort_by_length(steps, batch, lengths, ends_);
  Index rows = 0;
  for (const StepRow& end : ends_) rows += end.step;

  const WeightCounts weights = count_weights(plan);
  work_ = static_cast<Index>(
      std::min(static_cast<double>(rows) * static_cast<double>(weights.total), 0x1p60));
  const Index count = count_shards(weights, weight_bytes, batch, work_, record);
  if (count > std::ssize(shards_)) shards_.resize(count);
  count_ = count;
  max_team_size_ = largest_team(weights, weight_bytes, batch / count, work_);

  // Equal rows stay together, apart from other threads' cache lines; ragged ones are dealt in turn.
  const std::span<const StepRow> ends = ends_;
  Index block_rows = max_block_rows(weights, weight_bytes);
  is_pipeline_ = count == 1 && suits_pipeline(plan, weights, weight_bytes, steps) &&
                 (record ? work_ >= 2 * kWorkPerThread : threads_for(work_) > 1);
  // Each thread idles for a block, but in BPTT each block is a pass over the weights' gradients.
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

}  // namespace rnnfast
