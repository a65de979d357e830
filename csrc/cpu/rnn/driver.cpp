#include "cpu/rnn/driver.h"

#include "cpu/rnn/bound_step.h"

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

// The two directions of a layer both add to its input's gradient. When they run at once, the second
// writes its terms to these arrays, and adds them afterwards, so the sums keep their order.
template <class T>
std::vector<Sequence<T>> allocate_deferred(const Plan& plan, const Batch& batch,
                                           Memory<T>& memory) {
  Index count = 0;
  Index stride = 0;
  for (const Program& pass : plan.passes) {
    count = std::max<Index>(count, std::ranges::count(pass.backward.inputs, true, &Transfer::add));
    for (const Transfer& input : pass.backward.inputs) {
      if (input.add) stride = std::max(stride, round_up(input.buffer.width, kPanel<T>));
    }
  }
  memory = allocate<T>(count * batch.steps * batch.rows, stride);
  std::vector<Sequence<T>> arrays;
  arrays.reserve(count);
  for (Index index = 0; index < count; ++index) {
    arrays.push_back(
        {memory.get() + index * batch.steps * batch.rows * stride, batch.rows * stride, stride});
  }
  return arrays;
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
  const auto [rows, shards] =
      workspace.schedule.reserve(plan, sizeof(T) / packed.gemm->per_word, largest);
  const Index threads = largest.threads;
  const Index tasks = shards * (std::ssize(plan.pipeline_starts) - 1);
  ThreadBuffers<T>& buffers = workspace.threads;
  map(buffers.positions, threads, round_up(rows, kPanel<StepRow>));
  if (threads > 1) buffers.counters.at_least(kCountersPerThread * threads + tasks, 1);
  for (const Program& pass : plan.passes) {
    map(buffers.scratch, std::min(tasks, threads), pass.scratch.at(rows, largest.rows));
    map(buffers.narrow, threads + threads / 2, pass.narrow.at(rows, largest.rows));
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
  const Division division = schedule.assign(plan, sizeof(T) / packed.gemm->per_word, batch,
                                            tape != nullptr, packed.in_place != nullptr);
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
    task.for_each_block([&](Index pass, Index block) {
      runner.forward(plan.passes[pass], block,
                     tape != nullptr ? saved_of(plan, *tape, task, pass) : nullptr);
    });
    if (!task.has_first_stage()) return;
    for (const int array : {kOutputArray, kCellsArray}) {
      clear_padding(arrays.sequences[array], plan.widths[array], batch, shard, thread.team);
    }
  };
  for_each_task(plan, Sweep::kForward, schedule.shards(), division, workspace.threads, run);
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
  const Division division = tape.schedule.divide_again();
  Memory<T> deferred_memory;
  std::vector<Sequence<T>> deferred;
  if (division.lanes > 1 && std::ranges::any_of(plan.passes, &Program::reverse)) {
    deferred = allocate_deferred(plan, batch, deferred_memory);
  }
  const auto run = [&](const Task& task, const ThreadContext<T>& thread) {
    const Shard& shard = shards[task.shard];
    PassRunner<T> runner(plan, packed, batch, arrays, shard, thread);
    const Program* const second = task.second_direction();
    if (second != nullptr) runner.deferred = deferred;
    task.for_each_block([&](Index pass, Index block) {
      if (!plan.passes[pass].records) return;
      runner.backward(plan.passes[pass], block, saved_of(plan, tape, task, pass),
                      gradients[task.shard]);
    });
    if (second != nullptr) {
      task.wait_for_first_direction();
      runner.add_deferred(*second);
    }
    if (!task.has_first_stage() || !plan.wanted.input) return;
    clear_padding(arrays.sequences[kInputArray], plan.widths[kInputArray], batch, shard,
                  thread.team);
  };
  for_each_task(plan, Sweep::kBackward, shards, division, workspace.threads, run);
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
