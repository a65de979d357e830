#include "cpu/rnn/schedule.h"

#include <bit>

#include "platform/threads.h"
#include "platform/topology.h"

namespace rnnfast {
namespace {

// The largest pass's weights, in elements.
struct Load {
  Index recurrent = 0;
  Index pass = 0;
  Index total = 0;
};

Load load_of(const Plan& plan) {
  Load load;
  for (const Program& pass : plan.passes) {
    load.recurrent = std::max(load.recurrent, pass.recurrent_weights);
    load.pass = std::max(load.pass, pass.recurrent_weights + pass.hoisted_weights);
    load.total += pass.recurrent_weights + pass.hoisted_weights;
  }
  return load;
}

// Rows are split while each core can keep most of the recurrent weights: then no thread ever waits.
Index count_shards(const Load& load, Index weight_bytes, Index batch, Index work, bool record) {
  constexpr Index kFewestRows = 4;  // below this, a product waits on its loads of the weights
  constexpr Index kGoodRows = 8;
  constexpr Index kStreamingRows = 16;       // enough work to fetch all the next weights meanwhile
  constexpr Index kMostRecordedShards = 16;  // each has its own weight gradients
  // Weights that fill most of the cache are partly fetched again at each step: more rows hide that.
  const Index bytes = load.recurrent * weight_bytes;
  Index fewest = bytes > l2_bytes() * 6 / 10 ? kGoodRows : kFewestRows;
  if (bytes > l2_bytes() || load.pass * weight_bytes > 2 * l2_bytes()) fewest = kStreamingRows;
  if (batch < 2 * fewest || bytes > 2 * l2_bytes() || load.pass * weight_bytes > 4 * l2_bytes()) {
    return 1;
  }
  if (!record) return std::min<Index>(threads_for(work), batch / fewest);
  static const auto cores = static_cast<Index>(std::bit_ceil<std::size_t>(configured_processors()));
  const auto by_rows =
      static_cast<Index>(std::bit_floor<std::size_t>(batch / std::max(fewest, kGoodRows)));
  return std::min({std::max<Index>(by_rows, 2), cores, kMostRecordedShards});
}

// A block should stay in cache, but also be long enough to pay for the pass over the hoisted
// weights, and over the weights' gradients, that each block makes.
Index most_block_rows(const Load& load, Index weight_bytes) {
  return std::clamp<Index>(load.pass * weight_bytes / 4096, 96, 768);
}

// Too few rows to split leave a team waiting on each other at every step. Layers can overlap
// instead, and meet once a block.
bool suits_relay(const Plan& plan, const Load& load, Index weight_bytes, Index steps) {
  constexpr Index kFewestSteps = 32;
  const Index legs = std::ssize(plan.legs) - 1;
  return legs > 1 && legs <= kMostTeams && steps >= kFewestSteps &&
         load.pass * weight_bytes <= l2_bytes() &&
         std::ranges::none_of(plan.passes, &Program::reverse);
}

int largest_team(const Load& load, Index weight_bytes, Index rows, Index work) {
  // A thread's share of a step should take longer than the barrier after it. A lone row is
  // limited by loading the weights, and takes as long as three.
  constexpr Index kStepWorkPerThread = 60000;
  if (load.recurrent == 0) return threads_for(work);
  return static_cast<int>(std::clamp<Index>(
      load.recurrent * weight_bytes / 4 * std::max<Index>(rows, 3) / kStepWorkPerThread, 1,
      kMaxThreads));
}

}  // namespace

bool stays_in_cache(Index bytes, int team_size) { return 2 * bytes < l2_bytes() * team_size; }

void Schedule::assign(const Plan& plan, Index weight_bytes, Index steps, Index batch,
                      std::span<const Index> lengths, bool record) {
  list_ends(steps, batch, lengths, ends_);
  Index rows = 0;
  for (const Position& end : ends_) rows += end.step;

  const Load load = load_of(plan);
  work_ = static_cast<Index>(
      std::min(static_cast<double>(rows) * static_cast<double>(load.total), 0x1p60));
  const Index count = count_shards(load, weight_bytes, batch, work_, record);
  if (count > std::ssize(shards_)) shards_.resize(count);
  count_ = count;
  most_team_size_ = largest_team(load, weight_bytes, batch / count, work_);

  // Equal rows stay together, apart from other threads' cache lines; ragged ones are dealt in turn.
  const std::span<const Position> ends = ends_;
  Index block_rows = most_block_rows(load, weight_bytes);
  is_relay_ = count == 1 && suits_relay(plan, load, weight_bytes, steps) &&
              (record ? work_ >= 2 * kWorkPerThread : threads_for(work_) > 1);
  // Each thread idles for a block, but in BPTT each block is a pass over the weights' gradients.
  if (is_relay_) block_rows = std::min(block_rows, std::max<Index>(rows / (record ? 4 : 8), 6));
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
