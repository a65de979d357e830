// Deals a sweep's tasks to teams of threads, and makes each task wait for those that it needs.
//
// With one lane, a task is a shard's whole stack. With more, it is one stage of a shard. Teams take
// tasks in order, and a task waits only for earlier ones, so even one thread cannot deadlock.
#pragma once

#include <memory>

#include "cpu/rnn/pass.h"

namespace rnnfast {

// The buffers of a sweep's threads. Reusing them avoids allocation for a call of the same size.
template <class T>
struct ThreadBuffers {
  ReusableBuffer<T> scratch;
  ReusableBuffer<T> narrow;
  ReusableBuffer<T> packed_operands;
  ReusableBuffer<StepRow> positions;
  ReusableBuffer<PaddedCounter> counters;

  [[nodiscard]] std::size_t bytes() const {
    return scratch.bytes() + narrow.bytes() + positions.bytes() + counters.bytes();
  }
};

// Each thread has room for the counters of a team, of a row group, and of a team's next task.
constexpr Index kCountersPerThread = 3;

class Task {
 public:
  // `progress` has a counter for each stage of each shard, or is null if there is one lane.
  Task(const Plan& plan, Sweep sweep, std::span<const Shard> shards, PaddedCounter* progress,
       Index index, Team& team);

  // Calls body(pass, block) for the task's stages, in the order of the sweep.
  template <class Body>
  void for_each_block(const Body& body) const {
    const Index blocks = shards_[shard].blocks();
    for (Index index = stages_.begin; index < stages_.end; ++index) {
      const Range passes = passes_of(index);
      for (Index done = 0; done < blocks; ++done) {
        if (progress_ != nullptr) wait_for_input(done);
        for (Index pass = 0; pass < passes.size(); ++pass) {
          body(passes.begin + nth(pass, passes.size()), nth(done, blocks));
        }
        if (done + 1 < blocks) report(done + 1);
      }
    }
  }
  // Reports the last block, and so lets the tasks that need the whole of this one start.
  void finish() const { report(shards_[shard].blocks()); }

  [[nodiscard]] bool has_first_stage() const { return stages_.begin == 0; }
  // Returns the task's pass, if the layer's other direction is an earlier task that may still run.
  [[nodiscard]] const Program* second_direction() const;
  void wait_for_first_direction() const;

  const Index shard;

 private:
  [[nodiscard]] Index nth(Index index, Index count) const {
    return sweep_ == Sweep::kForward ? index : count - 1 - index;
  }
  // Stages are counted in the order of the sweep.
  [[nodiscard]] Range passes_of(Index stage) const {
    const Index found = nth(stage, std::ssize(plan_.pipeline_starts) - 1);
    return {plan_.pipeline_starts[found], plan_.pipeline_starts[found + 1]};
  }
  [[nodiscard]] bool is_second_direction(Index stage) const;
  [[nodiscard]] PaddedCounter& progress_of(Index stage) const {
    return progress_[stage * std::ssize(shards_) + shard];
  }
  void wait_for_input(Index done) const;
  // A pass ends with a barrier, so one thread can report for the whole team.
  void report(Index done) const {
    if (progress_ != nullptr && done > 0 && team_.rank == 0) {
      team_.worker.arrive(progress_of(stages_.begin), done);
    }
  }

  const Plan& plan_;
  Sweep sweep_;
  std::span<const Shard> shards_;
  PaddedCounter* progress_;
  Team& team_;
  Range stages_;
};

// The most elements that any pass needs for any shard, and the most rows in a time block.
struct BufferSizes {
  Index scratch = 0;
  Index narrow = 0;
  Index block_rows = 0;
};
BufferSizes buffer_sizes(const Plan& plan, std::span<const Shard> shards);

// Returns the next task of a team that has finished `last`. `slot` passes it to the whole team.
Index next_task(Team& team, PaddedCounter& slot, Index last, int teams);

// Returns the division for a region that has fewer threads than it asked for.
Division reduced_to(const Division& division, int threads);

// Calls body(task, thread context) for every task, on every thread of the task's team.
template <class T, class Body>
void for_each_task(const Plan& plan, Sweep sweep, std::span<const Shard> shards,
                   const Division& wanted, ThreadBuffers<T>& buffers, const Body& body) {
  const BufferSizes sizes = buffer_sizes(plan, shards);
  const int threads = wanted.threads();
  const int groups = threads / wanted.column_parts;
  const Index packed_size =
      sweep == Sweep::kBackward ? packed_operand_size<T>(sizes.block_rows) : 0;
  // For two threads, the barriers of packing together cost more than packing twice.
  const bool packs_together = wanted.column_parts > 2;
  const auto room = [](ReusableBuffer<T>& buffer, Index count, Index size) {
    return size > 0 ? buffer.at_least(count, size) : nullptr;
  };
  T* const scratch = buffers.scratch.at_least(wanted.teams(), sizes.scratch);
  T* const narrow = room(buffers.narrow, threads + (groups < threads ? groups : 0), sizes.narrow);
  T* const packed = room(buffers.packed_operands, packs_together ? groups : threads, packed_size);
  StepRow* const positions = buffers.positions.at_least(threads, sizes.block_rows);

  const Index stages = wanted.lanes > 1 ? std::ssize(plan.pipeline_starts) - 1 : 1;
  const Index tasks = std::ssize(shards) * stages;
  std::array<PaddedCounter, kCountersPerThread> for_one_thread;
  PaddedCounter* counters = for_one_thread.data();
  if (threads > 1) {
    counters = buffers.counters.at_least(kCountersPerThread * threads + tasks, 1);
    std::uninitialized_default_construct_n(counters, kCountersPerThread * threads + tasks);
  }
  PaddedCounter* const progress = stages > 1 ? counters + kCountersPerThread * threads : nullptr;

  parallel(threads, [&](Worker& worker) {
    const Division division = worker.size() < threads ? reduced_to(wanted, worker.size()) : wanted;
    const int rank = worker.rank();
    if (rank >= division.threads()) return;
    const int number = rank / division.team_size();
    const int group = rank / division.column_parts;
    Team team(worker, counters[kCountersPerThread * number], rank % division.team_size(),
              division.team_size());
    // NOLINTBEGIN(misc-const-correctness): the context refers to these, and its users change them
    Team row_group(worker, counters[kCountersPerThread * group + 1], rank % division.column_parts,
                   division.column_parts);
    Team alone(worker, counters[0], 0, 1);
    // NOLINTEND(misc-const-correctness)
    const ThreadContext<T> thread{
        .team = team,
        .row_group = row_group,
        .packers = packs_together ? row_group : alone,
        .scratch = scratch + number * sizes.scratch,
        .packed_operand = packed + (packs_together ? group : rank) * packed_size,
        .positions = positions + rank * sizes.block_rows,
        .narrow = narrow + rank * sizes.narrow,
        .shared_narrow = row_group.size > 1 ? narrow + (threads + group) * sizes.narrow : nullptr};
    for (Index index = number; index < tasks;) {
      const Task task(plan, sweep, shards, progress, index, team);
      body(task, thread);
      task.finish();
      if (tasks <= division.teams()) break;
      index = next_task(team, counters[kCountersPerThread * number + 2], index, division.teams());
    }
  });
}

}  // namespace rnnfast
