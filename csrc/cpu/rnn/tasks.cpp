#include "cpu/rnn/tasks.h"

namespace rnnfast {

Task::Task(const Plan& plan, Sweep sweep, std::span<const Shard> shards, PaddedCounter* progress,
           Index index, Team& team)
    : shard(progress != nullptr ? index % std::ssize(shards) : index),
      plan_(plan),
      sweep_(sweep),
      shards_(shards),
      progress_(progress),
      team_(team),
      stages_(progress != nullptr ? Range{0, 1}.shifted(index / std::ssize(shards))
                                  : Range{0, std::ssize(plan.pipeline_starts) - 1}) {}

// A layer's reversed pass follows its forward one, so BPTT meets it first.
bool Task::is_second_direction(Index stage) const {
  if (stage == 0) return false;
  return plan_.passes[passes_of(sweep_ == Sweep::kForward ? stage : stage - 1).begin].reverse;
}

const Program* Task::second_direction() const {
  if (progress_ == nullptr || !is_second_direction(stages_.begin)) return nullptr;
  return &plan_.passes[passes_of(stages_.begin).begin];
}

void Task::wait_for_first_direction() const {
  team_.worker.wait_for(progress_of(stages_.begin - 1), shards_[shard].blocks());
}

void Task::wait_for_input(Index done) const {
  const Index source = stages_.begin - (is_second_direction(stages_.begin) ? 2 : 1);
  if (source < 0) return;
  const bool is_bidirectional = plan_.passes.size() > 1 && plan_.passes[1].reverse;
  if (!is_bidirectional) {
    team_.worker.wait_for(progress_of(source), done + 1);
  } else if (done == 0) {
    // The two directions cut time into different blocks, so both must have finished.
    for (Index stage = source - (is_second_direction(source) ? 1 : 0); stage <= source; ++stage) {
      team_.worker.wait_for(progress_of(stage), shards_[shard].blocks());
    }
  }
}

BufferSizes buffer_sizes(const Plan& plan, std::span<const Shard> shards) {
  BufferSizes sizes;
  for (const Shard& shard : shards) {
    sizes.block_rows = std::max(sizes.block_rows, round_up(shard.block_rows(), kPanel<StepRow>));
    for (const Program& pass : plan.passes) {
      sizes.scratch = std::max(sizes.scratch, pass.scratch.at(shard.block_rows(), shard.batch()));
      sizes.narrow = std::max(sizes.narrow, pass.narrow.at(shard.block_rows(), shard.batch()));
    }
  }
  return sizes;
}

Index next_task(Team& team, PaddedCounter& slot, Index last, int teams) {
  if (team.rank == 0) slot.value = team.worker.next_task(last, teams);
  team.barrier();
  const Index task = slot.value;
  team.barrier();
  return task;
}

Division reduced_to(const Division& division, int threads) {
  const int parts = std::min(division.column_parts, threads);
  return {.shards = division.shards,
          .shards_at_once = std::min(division.teams(), threads / parts),
          .column_parts = parts};
}

}  // namespace rnnfast
