#include "cuda/rnn/driver.h"

#include <algorithm>

#include "cuda/rnn/pass.h"

namespace rnnfast::gpu {
namespace {

// On a GPU, time blocks exist only to bound the scratch memory, to 1/128 of the GPU's. Longer
// blocks mean fewer launches and larger GEMMs.
Shard make_shard(const Limits& limits, const Plan& plan, const Batch& batch) {
  constexpr Index kMaxRows = Index{1} << 30;  // the kernels index rows in 32 bits
  constexpr Index kMemoryShare = 128;
  if (batch.rows > kMaxRows / batch.steps) {
    throw std::invalid_argument("on a GPU, steps times rows must be at most 2**30");
  }
  Index row_size = 1;
  for (const Program& pass : plan.passes) row_size = std::max(row_size, pass.scratch.per_block_row);
  const Index block_rows = limits.memory_bytes / kMemoryShare / Index{sizeof(float)} / row_size;

  std::vector<StepRow> ends;
  sort_by_length(batch.steps, batch.rows, batch.lengths, ends);
  Shard shard;
  shard.assign(ends, 1, std::max<Index>(block_rows, 1));
  return shard;
}

void clear_padding(const Queue& queue, const Plan& plan, const Batch& batch,
                   const Arrays<float>& arrays, int array) {
  if (batch.lengths.empty()) return;
  queue.fill_bytes(arrays.sequences[array].data,
                   batch.steps * batch.rows * plan.widths[array] * Index{sizeof(float)}, 0);
}

}  // namespace

Tape forward(const Queue& queue, const Plan& plan, const float* weights, const Batch& batch,
             Arrays<float> arrays) {
  if (batch.steps == 0 || batch.rows == 0) return {};
  Tape tape{make_shard(queue.limits, plan, batch), {}};
  const Shard& shard = tape.shard;
  Index size = 0;
  for (const Program& pass : plan.passes) size += pass.saved.at(shard.block_rows(), batch.rows);
  auto* saved = queue.allocate<float>(shard.blocks(), size);
  for (const Program& pass : plan.passes) {
    tape.saved.push_back(saved);
    saved += shard.blocks() * pass.saved.at(shard.block_rows(), batch.rows);
  }

  for (const int array : {kOutputArray, kCellsArray})
    clear_padding(queue, plan, batch, arrays, array);
  if (shard.blocks() == 0) return tape;
  PassWriter writer(queue, plan, weights, batch, arrays, shard, false);
  for (std::size_t pass = 0; pass < plan.passes.size(); ++pass) {
    writer.forward(plan.passes[pass], tape.saved[pass]);
  }
  writer.run();
  return tape;
}

void backward(const Queue& queue, const Plan& plan, const float* weights, const Batch& batch,
              Arrays<float> arrays, const Tape& tape, float* gradients) {
  queue.fill_bytes(gradients, parameter_starts(plan.catalogue).back() * Index{sizeof(float)}, 0);
  clear_padding(queue, plan, batch, arrays, kInputArray);
  if (tape.shard.blocks() <= 0) return;
  const Parameters sink(plan.catalogue, gradients);
  PassWriter writer(queue, plan, weights, batch, arrays, tape.shard, true);
  for (std::size_t pass = plan.passes.size(); pass-- > 0;) {
    if (plan.passes[pass].records) writer.backward(plan.passes[pass], tape.saved[pass], sink);
  }
  writer.run();
}

}  // namespace rnnfast::gpu
