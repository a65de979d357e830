#include "cpu/driver.h"

#include "cpu/pass.h"

namespace rnnfast {
namespace {

template <class T>
void add_inner_arrays(const Plan& plan, const Batch& batch, Workspace<T>& workspace,
                      Arrays<T>& arrays) {
  for (int array = kFirstInnerArray; array < kSequenceArrays; ++array) {
    if (plan.widths[array] == 0) continue;
    const Index stride = round_up(plan.widths[array], kStrip<T>);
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

// Calls body(shard's index, crew) for every shard, on every thread of its team.
template <class T, class Body>
void for_each_shard(const Plan& plan, const Schedule& schedule, Index work, Workspace<T>& workspace,
                    const Body& body) {
  constexpr int kMostSharedShards = 16;
  const auto shards = static_cast<int>(schedule.shards().size());
  const int most_team_size = shards <= kMostSharedShards ? schedule.most_team_size() : 1;
  const int threads = std::min(threads_for(work), shards * most_team_size);

  Index scratch_size = 0;
  Index block_rows = 0;
  for (const Shard& shard : schedule.shards()) {
    block_rows = std::max(block_rows, round_up(shard.block_rows(), kStrip<Position>));
    for (const Program& pass : plan.passes) {
      scratch_size = std::max(scratch_size, pass.scratch.at(shard.block_rows(), shard.batch()));
    }
  }
  T* const scratch = workspace.scratch.at_least(std::min(shards, threads), scratch_size);
  Position* const positions = workspace.positions.at_least(threads, block_rows);
  std::array<Team::Barrier, kMostSharedShards> barriers;

  parallel(threads, [&](Worker& worker) {
    const int teams = std::min(shards, worker.size());
    const int team_size = worker.size() / teams;
    const int number = worker.rank() / team_size;
    if (number >= teams) return;
    // A team of one never touches its barrier.
    Team team(worker, barriers[number % kMostSharedShards], worker.rank() % team_size, team_size);
    for (int shard = number; shard < shards; shard += teams) {
      body(shard,
           Crew<T>{team, scratch + number * scratch_size, positions + worker.rank() * block_rows});
    }
  });
}

// Adds the other shards' gradients to the first's, in the shards' order.
template <class T>
void sum_shards(const std::vector<Memory<T>>& gradients, Index size) {
  constexpr Index kPiece = 4096;
  const auto others = static_cast<Index>(gradients.size()) - 1;
  if (others == 0) return;
  parallel_for(ceil_div(size, kPiece), others * kPiece * kElementWork, [&](Index piece) {
    const Index first = piece * kPiece;
    for (Index shard = 1; shard <= others; ++shard) {
      kernels<T>().sum_rows({gradients[shard].get() + first, 0}, {}, 1,
                            std::min(kPiece, size - first), gradients[0].get() + first, true);
    }
  });
}

}  // namespace

template <class T>
void forward(const Plan& plan, const Weights<T>& weights, const Batch& batch, Arrays<T> arrays,
             Workspace<T>& workspace, Tape<T>* tape) {
  if (batch.steps == 0 || batch.rows == 0) return;
  const Packed<T>& packed = weights.packed(Sweep::kForward);
  add_inner_arrays(plan, batch, workspace, arrays);
  Schedule& schedule = tape != nullptr ? tape->schedule : workspace.schedule;
  schedule.assign(plan, sizeof(T), batch.steps, batch.rows, batch.lengths, tape != nullptr);
  if (tape != nullptr) {
    for (const Shard& shard : schedule.shards()) {
      for (const Program& pass : plan.passes) {
        tape->saved.push_back(
            allocate<T>(shard.blocks(), pass.saved.at(shard.block_rows(), shard.batch())));
      }
    }
  }

  for_each_shard<T>(
      plan, schedule, schedule.work(), workspace, [&](int index, const Crew<T>& crew) {
        const Shard& shard = schedule.shards()[index];
        PassRunner<T> runner(plan, packed, batch, arrays, shard, crew);
        std::size_t saved = index * plan.passes.size();
        for (const Program& pass : plan.passes) {
          runner.forward(pass, tape != nullptr ? tape->saved[saved++].get() : nullptr);
        }
        for (const int array : {kOutputArray, kCellsArray}) {
          clear_padding(arrays.sequences[array], plan.widths[array], batch, shard, crew.team);
        }
      });
}

template <class T>
Memory<T> backward(const Plan& plan, const Weights<T>& weights, const Batch& batch,
                   Arrays<T> arrays, const Tape<T>& tape) {
  const std::vector<Index> starts = parameter_starts(plan.catalogue);
  const std::span<const Shard> shards = tape.schedule.shards();
  std::vector<Memory<T>> gradients(std::max<std::size_t>(shards.size(), 1));
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    gradients[index] = allocate<T>(starts.back());
    if (shards.empty() || shards[index].blocks() == 0) {
      std::fill_n(gradients[index].get(), starts.back(), T{0});
    }
  }
  if (shards.empty()) return std::move(gradients[0]);

  const Packed<T>& packed = weights.packed(Sweep::kBackward);
  Workspace<T> workspace;
  add_inner_arrays(plan, batch, workspace, arrays);
  for_each_shard<T>(plan, tape.schedule, 2 * tape.schedule.work(), workspace,
                    [&](int index, const Crew<T>& crew) {
                      PassRunner<T> runner(plan, packed, batch, arrays, shards[index], crew);
                      for (std::size_t pass = plan.passes.size(); pass-- > 0;) {
                        runner.backward(plan.passes[pass],
                                        tape.saved[index * plan.passes.size() + pass].get(),
                                        {gradients[index].get(), starts});
                      }
                      clear_padding(arrays.sequences[kInputArray], plan.widths[kInputArray], batch,
                                    shards[index], crew.team);
                    });
  sum_shards(gradients, starts.back());
  return std::move(gradients[0]);
}

template void forward(const Plan&, const Weights<float>&, const Batch&, Arrays<float>,
                      Workspace<float>&, Tape<float>*);
template void forward(const Plan&, const Weights<double>&, const Batch&, Arrays<double>,
                      Workspace<double>&, Tape<double>*);
template Memory<float> backward(const Plan&, const Weights<float>&, const Batch&, Arrays<float>,
                                const Tape<float>&);
template Memory<double> backward(const Plan&, const Weights<double>&, const Batch&, Arrays<double>,
                                 const Tape<double>&);

}  // namespace rnnfast
