#include "cuda/rnn/pass.h"

#include <algorithm>
#include <utility>

namespace rnnfast::gpu {
namespace {

using Direction = MoveCode::Direction;
using RowFilter = MoveCode::RowFilter;

constexpr Index kLanes = kLineBytes / sizeof(float);

}  // namespace

PassWriter::PassWriter(const Queue& queue, const Plan& plan, const float* weights,
                       const Batch& batch, const Arrays<float>& arrays, const Shard& shard,
                       bool backward)
    : plan_(plan),
      batch_(batch),
      arrays_(arrays),
      shard_(shard),
      weights_(plan.catalogue, const_cast<float*>(weights)),
      vector_starts_(vector_starts(plan.catalogue, kLanes)),
      commands_(queue),
      encoder_(weights_, batch, shard.block_rows(), backward) {
  allocate(queue, backward);
  sum_vectors();
}

void PassWriter::forward(const Program& pass, float* saved) {
  const auto& program = pass.forward;
  for (Index block = 0; block < shard_.blocks(); ++block) {
    select_block(pass, block, saved);
    move_sequences(program.inputs, Direction::kIn);
    move_states(program.states, RowFilter::kFirstStep, Direction::kIn, -batch_.rows);
    encoder_.add_hoisted(program.hoisted, commands_);
    encoder_.add_steps(program.step, commands_);
    move_sequences(program.outputs, Direction::kOut);
    move_states(program.states, RowFilter::kLastStep, Direction::kOut);
  }
}

void PassWriter::backward(const Program& pass, float* saved, const Parameters& gradients) {
  const auto& program = pass.backward;
  // Every sequence that has any steps is active in the first time block, so its rows cover all
  // states.
  select_block(pass, 0, saved);
  move_states(program.states, RowFilter::kFirstStep, Direction::kIn);
  for (Index block = shard_.blocks() - 1; block >= 0; --block) {
    if (shard_.blocks() > 1) select_block(pass, block, saved);
    move_sequences(program.outputs, Direction::kIn);
    encoder_.add_hoisted(program.masks, commands_);
    encoder_.add_steps(program.step, commands_);
    encoder_.add_hoisted(program.hoisted, commands_);
    move_sequences(program.inputs, Direction::kOut);
    if (block == 0) move_states(program.states, RowFilter::kFirstStep, Direction::kOut);
    for (const WeightGradient& gradient : program.weights) add_weight_gradient(gradient, gradients);
    add_vector_gradients(program.vectors, gradients);
  }
}

// All buffers share one allocation, because each allocation is a call into Python.
void PassWriter::allocate(const Queue& queue, bool backward) {
  Index scratch = 0;
  Index widest_operand = 0;
  for (const Program& pass : plan_.passes) {
    scratch = std::max(scratch, pass.scratch.at(shard_.block_rows(), batch_.rows));
    widest_operand = std::max(widest_operand, round_up(pass.widest_operand, kLanes));
  }
  std::vector<std::pair<float**, Index>> pieces{
      {&encoder_.areas[static_cast<int>(Area::kScratch)], scratch},
      {&encoder_.areas[static_cast<int>(Area::kVectors)], vector_starts_.back()}};
  if (backward && !batch_.lengths.empty()) {
    pieces.emplace_back(&gathered_states_, shard_.block_rows() * widest_operand);
  }
  for (int array = kFirstInnerArray; array < kSequenceArrays; ++array) {
    const Index stride = round_up(plan_.widths[array], kLanes);
    arrays_.sequences[array] = {nullptr, batch_.rows * stride, stride};
    pieces.emplace_back(&arrays_.sequences[array].data, batch_.steps * batch_.rows * stride);
  }
  Index total = 0;
  for (const auto& [start, size] : pieces) total += size;
  auto* next = queue.allocate<float>(total);
  for (const auto& [start, size] : pieces) *start = std::exchange(next, next + size);
}

void PassWriter::sum_vectors() {
  commands_.select({.row_infos = commands_.add_table(std::vector<RowInfo>(1))});
  const auto as_view = [](float* data) { return View{data, 0, Rows::kStep}; };
  for (std::size_t index = 0; index < plan_.catalogue.vectors.size(); ++index) {
    float* const sum = encoder_.areas[static_cast<int>(Area::kVectors)] + vector_starts_[index];
    Direction direction = Direction::kOut;
    for (const Slice& slice : plan_.catalogue.vectors[index]) {
      commands_.instructions().add(move_instruction(
          slice.columns, {as_view(weights_.at(slice)), sum, 0, 0, RowFilter::kAll, direction}));
      direction = Direction::kAddOut;
    }
  }
}

BlockRows PassWriter::describe_block(Index block, bool reverse) {
  const Range steps = shard_.steps(block);
  std::vector<int> rows_before;
  for (Index step = steps.begin; step <= steps.end; ++step) {
    rows_before.push_back(
        static_cast<int>(shard_.rows_before(step) - shard_.rows_before(steps.begin)));
  }
  std::vector<StepRow> positions(rows_before.back());
  shard_.locate(block, reverse, positions.data());

  std::vector<RowInfo> row_infos;
  row_infos.reserve(positions.size());
  for (Index step = 0; step < steps.size(); ++step) {
    const int previous = step == 0 ? -static_cast<int>(batch_.rows) : rows_before[step - 1];
    for (int index = 0; index < shard_.active(steps.begin + step); ++index) {
      const StepRow position = positions[row_infos.size()];
      row_infos.push_back({static_cast<int>(position.step), static_cast<int>(position.row),
                           previous + index,
                           steps.begin + step + 1 == std::min(shard_.length(index), steps.end),
                           batch_.resets.data != nullptr && batch_.is_reset(position, reverse)});
    }
  }
  return {std::ssize(row_infos), steps.size(), batch_.rows, commands_.add_table(row_infos),
          commands_.add_table(rows_before)};
}

void PassWriter::select_block(const Program& pass, Index block, float* saved) {
  std::vector<BlockRows>& blocks = blocks_[pass.reverse ? 1 : 0];
  while (std::ssize(blocks) <= block)
    blocks.push_back(describe_block(std::ssize(blocks), pass.reverse));
  commands_.select(blocks[block]);
  encoder_.areas[static_cast<int>(Area::kSaved)] =
      saved + block * pass.saved.at(shard_.block_rows(), batch_.rows);
}

void PassWriter::move_sequences(const std::vector<Transfer>& transfers, Direction direction) {
  for (const auto& [buffer, port, add] : transfers) {
    // Another thread may have written these columns through a port of a different width, so adding
    // to them needs a barrier.
    if (add) commands_.end_phase();
    const Sequence<float>& external = arrays_.sequences[port.array];
    commands_.instructions().add(move_instruction(
        buffer.width,
        {encoder_.view(buffer), external.data + port.column, external.step_stride,
         external.row_stride, RowFilter::kAll, add ? Direction::kAddOut : direction}));
  }
}

void PassWriter::move_states(const std::vector<Transfer>& states, RowFilter filter,
                             Direction direction, Index first_row) {
  for (const auto& [buffer, port, add] : states) {
    const Index width = plan_.states[port.array].width;
    float* const kept = arrays_.states[port.array] + port.slot * batch_.rows * width + port.column;
    commands_.instructions().add(move_instruction(
        buffer.width,
        {encoder_.view(buffer, first_row * buffer.stride), kept, 0, width, filter, direction}));
  }
}

void PassWriter::add_weight_gradient(const WeightGradient& gradient, const Parameters& gradients) {
  const Index width = gradient.operand.width;
  View operand = encoder_.view(gradient.operand);
  if (operand.rows == Rows::kPrevious && batch_.lengths.empty()) {
    operand.data -= batch_.rows * operand.stride;
  } else if (operand.rows == Rows::kPrevious) {
    // The previous states are not contiguous once some rows have ended, so they are gathered first.
    const View gathered{gathered_states_, static_cast<int>(round_up(width, kLanes)), Rows::kBlock};
    commands_.instructions().add(move_instruction(
        width,
        {gathered, operand.data, 0, operand.stride, RowFilter::kPreviousRows, Direction::kIn}));
    operand = gathered;
  }
  for (const auto& [d_target, matrix, is_first] : gradient.matrices) {
    const Slice& slice = plan_.catalogue.matrices[matrix];
    Gemm product{{encoder_.view(d_target).data, d_target.stride, true},
                 {operand.data, operand.stride, false},
                 gradients.at(slice),
                 slice.stride,
                 slice.rows,
                 width,
                 commands_.rows(),
                 true};
    if (slice.transposed) {
      std::swap(product.left.data, product.right.data);
      std::swap(product.left.stride, product.right.stride);
      std::swap(product.rows, product.columns);
    }
    commands_.add(product);
  }
}

// The sums of one launch run at once, so a sum that overlaps an earlier one starts another launch.
void PassWriter::add_vector_gradients(const std::vector<VectorGradient>& list,
                                      const Parameters& gradients) {
  std::vector<ColumnSum> sums;
  for (const auto& [rows, vector, factor] : list) {
    for (const Slice& slice : plan_.catalogue.vectors[vector]) {
      const ColumnSum sum{encoder_.view(rows), encoder_.view(factor), gradients.at(slice),
                          static_cast<int>(rows.width)};
      const auto overlaps = [&](const ColumnSum& other) {
        return sum.to < other.to + other.width && other.to < sum.to + sum.width;
      };
      if (std::ranges::any_of(sums, overlaps)) commands_.add(std::exchange(sums, {}));
      sums.push_back(sum);
    }
  }
  commands_.add(sums);
}

}  // namespace rnnfast::gpu
