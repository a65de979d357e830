#include "cpu/rnn/driver.h"

#include "cpu/rnn/bound_step.h"
#include "cpu/rnn/pass.h"

namespace rnnfast {
namespace {

template <class T>
void add_inner_arrays(const Plan& plan, const Batch& batch, Workspace<T>& workspace,
                      Arrays<T>& arrays) {
  for (int array = kFirstInnerArray; array < kSequenceArrays; ++array) {
    if (plan.widths[array] == 0) continue;
    const Index stride = round_up(plan.widths[array], kPanel<T>);
    arrays.sequences[array] = {workspace.inner[array].at_least(batch.steps * batch.rows, stride),
                               batch.rows * stride, stride};
  }
}

template <class T>
void clear_padding(const Sequence<T>& sequence, Index width, const Batch& batch, const Shard& shard,
                   const Team& team) {
  if (batch.lengths.empty() || width == 0) return;
  for (Index step = team.rank; step < batch.steps; step += team.size) {
    for (Index index = shard.batch() - 1; index >= 0 && shard.length(index) <= step; --index) {
      std::fill_n(
          sequence.data + step * sequence.step_stride + shard.row(index) * sequence.row_stride,
          width, T{0});
    }
  }
}

// One team's unit of work: a range of pipeline stages over one shard.
struct Task {
  Index shard;
  Range pipeline_stages;  // counted in the sweep's order
  // These count the time blocks finished by the previous pipeline stage and by this one. Both are
  // null unless the schedule is a pipeline.
  std::atomic<Index>* upstream_progress;
  std::atomic<Index>* own_progress;
};

// Calls body(task, thread context) for every task, on every thread of the task's team. A team takes
// its tasks in order, so a pipeline cannot deadlock even on one thread.
template <class T, class Body>
void for_each_task(const Plan& plan, const Schedule& schedule, Index work, Workspace<T>& workspace,
                   const Body& body) {
  const Index pipeline_stages = std::ssize(plan.pipeline_starts) - 1;
  const auto tasks =
      static_cast<int>(schedule.is_pipeline() ? pipeline_stages : std::ssize(schedule.shards()));
  const int max_team_size = tasks <= kMaxTeams ? schedule.max_team_size() : 1;
  const int threads = std::min(threads_for(work, schedule.thread_limit()), tasks * max_team_size);

  Index scratch_size = 0;
  Index narrow_size = 0;
  Index block_rows = 0;
  for (const Shard& shard : schedule.shards()) {
    block_rows = std::max(block_rows, round_up(shard.block_rows(), kPanel<StepRow>));
    for (const Program& pass : plan.passes) {
      scratch_size = std::max(scratch_size, pass.scratch.at(shard.block_rows(), shard.batch()));
      narrow_size = std::max(narrow_size, pass.narrow.at(shard.block_rows(), shard.batch()));
    }
  }
  T* const narrow = narrow_size > 0 ? workspace.narrow.at_least(threads, narrow_size) : nullptr;
  T* const scratch = workspace.scratch.at_least(std::min(tasks, threads), scratch_size);
  StepRow* const positions = workspace.positions.at_least(threads, block_rows);
  std::array<PaddedCounter, kMaxTeams> barriers;
  std::array<PaddedCounter, kMaxTeams> progress;
  const auto task_at = [&](int index) -> Task {
    if (!schedule.is_pipeline()) return {index, {0, pipeline_stages}, nullptr, nullptr};
    return {0,
            {index, index + 1},
            index > 0 ? &progress[index - 1].value : nullptr,
            &progress[index].value};
  };

  parallel(threads, [&](Worker& worker) {
    const int teams = std::min(tasks, worker.size());
    const int team_size = worker.size() / teams;
    const int number = worker.rank() / team_size;
    if (number >= teams) return;
    // Above kMaxTeams, every team has one thread and never touches its barrier's counter.
    Team team(worker, barriers[number % kMaxTeams], worker.rank() % team_size, team_size);
    for (int index = number; index < tasks; index += teams) {
      body(task_at(index), ThreadContext<T>{team, scratch + number * scratch_size,
                                            positions + worker.rank() * block_rows,
                                            narrow + worker.rank() * narrow_size});
    }
  });
}

// Calls body(pass, block) in the order of the sweep.
template <class Body>
void for_each_block(const Plan& plan, const Task& task, Index blocks, Sweep sweep, Team& team,
                    const Body& body) {
  const auto nth = [&](Index index, Index count) {
    return sweep == Sweep::kForward ? index : count - 1 - index;
  };
  for (Index index = task.pipeline_stages.begin; index < task.pipeline_stages.end; ++index) {
    const Index pipeline_stage = nth(index, std::ssize(plan.pipeline_starts) - 1);
    const Range passes{plan.pipeline_starts[pipeline_stage],
                       plan.pipeline_starts[pipeline_stage + 1]};
    for (Index done = 0; done < blocks; ++done) {
      if (task.upstream_progress != nullptr)
        team.worker.wait_for(*task.upstream_progress, done + 1);
      for (Index pass = 0; pass < passes.size(); ++pass) {
        body(passes.begin + nth(pass, passes.size()), nth(done, blocks));
      }
      // A pass ends with a barrier, so one thread can report the block as done for the whole team.
      if (task.own_progress != nullptr && team.rank == 0) task.own_progress->store(done + 1);
    }
  }
}

template <class T>
T* saved_of(const Plan& plan, const Tape<T>& tape, const Task& task, Index pass) {
  return tape.saved[task.shard * plan.passes.size() + pass].get();
}

constexpr Index kStepsToRepayBinding = 64;

template <class T>
void forward_bound(const Plan& plan, const Packed<T>& packed, const Batch& batch,
                   const Arrays<T>& arrays) {
  BoundStep<T> step(plan, packed);
  const Sequence<T>& x = arrays.sequences[kInputArray];
  const Sequence<T>& y = arrays.sequences[kOutputArray];
  parallel(1, [&](Worker& worker) {
    step.load_state(arrays.states, 1, 0);
    for (Index index = 0; index < batch.steps; ++index) {
      step.run(x.data + index * x.step_stride, y.data + index * y.step_stride);
      worker.report_work(kTinyWork);
    }
    step.store_state(arrays.states, 1, 0);
  });
}

}  // namespace

template <class T>
void reserve(const Plan& plan, const Packed<T>& packed, const Batch& largest,
             Workspace<T>& workspace) {
  const auto map = []<class Element>(ReusableBuffer<Element>& buffer, Index rows, Index columns) {
    Element* const data = buffer.at_least(rows, columns);
    std::fill_n(data, rows * columns, Element{});
  };
  for (int array = kFirstInnerArray; array < kSequenceArrays; ++array) {
    if (plan.widths[array] == 0) continue;
    map(workspace.inner[array], largest.steps * largest.rows,
        round_up(plan.widths[array], kPanel<T>));
  }
  const auto [rows, teams] =
      workspace.schedule.reserve(plan, sizeof(T) / packed.gemm->per_word, largest);
  map(workspace.positions, largest.threads, round_up(rows, kPanel<StepRow>));
  for (const Program& pass : plan.passes) {
    map(workspace.scratch, teams, pass.scratch.at(rows, largest.rows));
    map(workspace.narrow, largest.threads, pass.narrow.at(rows, largest.rows));
  }
}

template <class T>
void forward(const Plan& plan, const Weights<T>& weights, const Batch& batch, Arrays<T> arrays,
             Workspace<T>& workspace, Tape<T>* tape) {
  if (batch.steps == 0 || batch.rows == 0) return;
  const Packed<T>& packed = weights.packed(Sweep::kForward, batch.threads);
  if (batch.steps >= kStepsToRepayBinding && batch.lengths.empty() && tape == nullptr &&
      packed.in_place == nullptr && batch.rows == 1 && is_tiny(plan) && can_bind(plan)) {
    forward_bound(plan, packed, batch, arrays);
    return;
  }
  add_inner_arrays(plan, batch, workspace, arrays);
  Schedule& schedule = tape != nullptr ? tape->schedule : workspace.schedule;
  schedule.assign(plan, sizeof(T) / packed.gemm->per_word, batch, tape != nullptr);
  if (tape != nullptr) {
    for (const Shard& shard : schedule.shards()) {
      for (const Program& pass : plan.passes) {
        tape->saved.push_back(
            allocate<T>(shard.blocks(), pass.saved.at(shard.block_rows(), shard.batch())));
      }
    }
  }

  const auto run = [&](const Task& task, const ThreadContext<T>& thread) {
    const Shard& shard = schedule.shards()[task.shard];
    PassRunner<T> runner(plan, packed, batch, arrays, shard, thread);
    for_each_block(plan, task, shard.blocks(), Sweep::kForward, thread.team,
                   [&](Index pass, Index block) {
                     runner.forward(plan.passes[pass], block,
                                    tape != nullptr ? saved_of(plan, *tape, task, pass) : nullptr);
                   });
    if (task.pipeline_stages.begin > 0) return;
    for (const int array : {kOutputArray, kCellsArray}) {
      clear_padding(arrays.sequences[array], plan.widths[array], batch, shard, thread.team);
    }
  };
  // Transposing a weight in place costs about as much as multiplying this many rows by it.
  constexpr Index kTransposeRows = 8;
  const Index transposes =
      packed.in_place != nullptr ? schedule.work() / batch.rows * kTransposeRows : 0;
  for_each_task<T>(plan, schedule, schedule.work() + transposes, workspace, run);
}

template <class T>
Memory<T> backward(const Plan& plan, const Weights<T>& weights, const Batch& batch,
                   Arrays<T> arrays, const Tape<T>& tape) {
  const std::span<const Shard> shards = tape.schedule.shards();
  std::vector<Gradients<T>> gradients;
  for (std::size_t index = 0; index < std::max<std::size_t>(shards.size(), 1); ++index) {
    gradients.emplace_back(plan.gradients, index == 0 ? Use::kResult : Use::kWork,
                           shards.empty() || shards[index].blocks() == 0);
  }
  if (shards.empty()) return Gradients<T>::sum(gradients);

  const Packed<T>& packed = weights.packed(Sweep::kBackward);
  Workspace<T> workspace;
  add_inner_arrays(plan, batch, workspace, arrays);
  const auto run = [&](const Task& task, const ThreadContext<T>& thread) {
    const Shard& shard = shards[task.shard];
    PassRunner<T> runner(plan, packed, batch, arrays, shard, thread);
    for_each_block(plan, task, shard.blocks(), Sweep::kBackward, thread.team,
                   [&](Index pass, Index block) {
                     if (!plan.passes[pass].records) return;
                     runner.backward(plan.passes[pass], block, saved_of(plan, tape, task, pass),
                                     gradients[task.shard]);
                   });
    if (task.pipeline_stages.begin > 0 || !plan.wanted.input) return;
    clear_padding(arrays.sequences[kInputArray], plan.widths[kInputArray], batch, shard,
                  thread.team);
  };
  for_each_task<T>(plan, tape.schedule, 2 * tape.schedule.work(), workspace, run);
  return Gradients<T>::sum(gradients);
}

template void reserve(const Plan&, const Packed<float>&, const Batch&, Workspace<float>&);
template void reserve(const Plan&, const Packed<double>&, const Batch&, Workspace<double>&);
template void forward(const Plan&, const Weights<float>&, const Batch&, Arrays<float>,
                      Workspace<float>&, Tape<float>*);
template void forward(const Plan&, const Weights<double>&, const Batch&, Arrays<double>,
                      Workspace<double>&, Tape<double>*);
template Memory<float> backward(const Plan&, const Weights<float>&, const Batch&, Arrays<float>,
                                const Tape<float>&);
template Memory<double> backward(const Plan&, const Weights<double>&, const Batch&, Arrays<double>,
                                 const Tape<double>&);

}  // namespace rnnfast
