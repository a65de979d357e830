#include "cpu/pass.h"

namespace rnnfast {
namespace {

// Columns of an operand that are packed at a time for the weights' gradients.
constexpr Index kOperandStrips = 8;

}  // namespace

template <class T>
PassRunner<T>::PassRunner(const Plan& plan, const Packed<T>& packed, const Batch& batch,
                          const Arrays<T>& arrays, const Shard& shard, const Crew<T>& crew)
    : plan_(plan),
      batch_(batch),
      arrays_(arrays),
      shard_(shard),
      team_(crew.team),
      executor_(crew.team, packed),
      positions_(crew.positions) {
  frame_.areas[static_cast<int>(Area::kScratch)] = crew.scratch;
  frame_.areas[static_cast<int>(Area::kVectors)] = packed.memory.get();
  frame_.block_rows = shard.block_rows();
  frame_.batch = shard.batch();
  executor_.masks = {&batch, positions_};
}

template <class T>
void PassRunner<T>::forward(const Program& pass, T* saved) {
  const auto& program = pass.forward;
  for (Index block = 0; block < shard_.blocks(); ++block) {
    begin_block(pass, block, saved);
    const Index rows = shard_.active(steps_.begin);
    gather(program.inputs);
    for (const Transfer& state : program.states) {
      for (Index index = 0; index < rows; ++index) {
        move_state(state, index, index - shard_.batch(), true);
      }
    }
    team_.meet();
    executor_.run(program.hoisted);

    for (Index step = steps_.begin; step < steps_.end && !program.step.empty(); ++step) {
      select_step(step);
      team_.meet();
      executor_.run(program.step);
    }

    select_block();
    scatter(program.outputs);
    for (const Transfer& state : program.states) {
      for (Index index = 0; index < rows; ++index) {
        const Index last = std::min(shard_.length(index), steps_.end) - 1;
        const Index row = shard_.rows_before(last) - shard_.rows_before(steps_.begin) + index;
        move_state(state, index, row, false);
      }
    }
    team_.meet();
  }
}

template <class T>
void PassRunner<T>::backward(const Program& pass, T* saved, const GradientSink<T>& sink) {
  const auto& program = pass.backward;
  const auto move_states = [&](bool into_buffer) {
    for (const Transfer& state : program.states) {
      for (Index index = 0; index < shard_.batch(); ++index) {
        move_state(state, index, index, into_buffer);
      }
    }
  };
  move_states(true);
  for (Index block = shard_.blocks() - 1; block >= 0; --block) {
    begin_block(pass, block, saved);
    gather(program.outputs);
    executor_.run(program.masks);

    // A step begins with pointwise maths on the thread's own columns, so it needs no barrier.
    for (Index step = steps_.end - 1; step >= steps_.begin && !program.step.empty(); --step) {
      select_step(step);
      executor_.run(program.step);
    }

    select_block();
    team_.meet();
    executor_.run(program.hoisted);
    scatter(program.inputs);
    const bool add = block + 1 < shard_.blocks();
    for (const WeightGradient& gradient : program.weights) add_weight_gradient(gradient, sink, add);
    for (const VectorGradient& gradient : program.vectors) add_vector_gradient(gradient, sink, add);
    team_.meet();
  }
  move_states(false);
  team_.meet();
}

template <class T>
void PassRunner<T>::begin_block(const Program& pass, Index block, T* saved) {
  steps_ = shard_.steps(block);
  shard_.locate(block, pass.reverse, positions_);
  executor_.masks.reverse = pass.reverse;
  if (saved != nullptr) {
    frame_.areas[static_cast<int>(Area::kSaved)] =
        saved + block * pass.saved.at(shard_.block_rows(), shard_.batch());
  }
  select_block();
}

template <class T>
void PassRunner<T>::select_block() {
  frame_.first_row = {};
  frame_.rows = shard_.rows_before(steps_.end) - shard_.rows_before(steps_.begin);
}

template <class T>
void PassRunner<T>::select_step(Index step) {
  const Index first = shard_.rows_before(step) - shard_.rows_before(steps_.begin);
  frame_.first_row[static_cast<int>(Rows::kBlock)] = first;
  frame_.first_row[static_cast<int>(Rows::kPrevious)] =
      step == steps_.begin ? -shard_.batch() : first - shard_.active(step - 1);
  frame_.rows = shard_.active(step);
}

template <class T>
void PassRunner<T>::gather(const std::vector<Transfer>& transfers) {
  for (const auto& [buffer, port, add] : transfers) {
    const Range range = own(buffer.width);
    const Sequence<T>& from = arrays_.sequences[port.array];
    kernel_.gather({from.data + port.column + range.begin, from.step_stride, from.row_stride},
                   positions_, frame_.rows, range.size(), frame_.at(buffer, range.begin));
  }
}

template <class T>
void PassRunner<T>::scatter(const std::vector<Transfer>& transfers) {
  for (const auto& [buffer, port, add] : transfers) {
    // Another thread may have written these columns through a port of a different width.
    if (add) team_.meet();
    const Range range = own(buffer.width);
    Sequence<T> to = arrays_.sequences[port.array];
    to.data += port.column + range.begin;
    kernel_.scatter(frame_.read(buffer, range.begin), positions_, frame_.rows, range.size(), to,
                    add);
  }
}

template <class T>
void PassRunner<T>::move_state(const Transfer& state, Index index, Index row, bool into_buffer) {
  const Range range = own(state.buffer.width);
  const Port& port = state.port;
  T* const kept = arrays_.states[port.array] +
                  (port.slot * batch_.rows + shard_.row(index)) * plan_.states[port.array].width +
                  port.column + range.begin;
  T* const working = frame_.at(state.buffer, range.begin).data + row * state.buffer.stride;
  std::copy_n(into_buffer ? kept : working, range.size(), into_buffer ? working : kept);
}

// A thread owns the rows of the gradient that match its columns of the gates.
template <class T>
void PassRunner<T>::add_weight_gradient(const WeightGradient& gradient, const GradientSink<T>& sink,
                                        bool add) {
  const Index stride = (shard_.block_rows() | 1) * kStrip<T>;
  if (!packed_operand_) packed_operand_ = allocate<T>(kOperandStrips, stride);
  const Index width = gradient.operand.width;
  const Index groups = ceil_div(width, kOperandStrips * kStrip<T>);

  for (Index group = 0; group < groups; ++group) {
    const Range columns = share<T>(width, group, groups);
    pack_operand(gradient.operand, columns, {packed_operand_.get(), stride});
    for (const auto& [d_target, matrix] : gradient.matrices) {
      const Slice& slice = plan_.catalogue.matrices[matrix];
      const Range rows = own(slice.rows);
      T* const out = sink.data + sink.starts[slice.parameter] + slice.start +
                     rows.begin * slice.stride + columns.begin;
      ProductArgs<T> args;
      args.out = {out, slice.stride};
      args.addend = {add ? out : nullptr, slice.stride};
      args.rows = rows.size();
      args.columns = columns.size();
      args.factor_count = 1;
      args.factors[0] = {frame_.at(d_target, rows.begin).data,
                         1,
                         d_target.stride,
                         {packed_operand_.get(), stride},
                         frame_.rows};
      kernel_.multiply(args);
      team_.worker.did(args.rows * args.columns * frame_.rows);
    }
  }
}

template <class T>
void PassRunner<T>::pack_operand(const Buffer& operand, Range columns, Matrix<T> strips) {
  if (operand.rows != Rows::kPrevious) {
    kernel_.pack(frame_.read(operand, columns.begin), frame_.rows, columns.size(), strips);
    return;
  }
  // Earlier states are not contiguous where rows end, so they go step by step.
  for (Index step = steps_.begin; step < steps_.end; ++step) {
    select_step(step);
    kernel_.pack(frame_.read(operand, columns.begin), frame_.rows, columns.size(), strips);
    strips.data += frame_.rows * kStrip<T>;
  }
  select_block();
}

template <class T>
void PassRunner<T>::add_vector_gradient(const VectorGradient& gradient, const GradientSink<T>& sink,
                                        bool add) {
  const Range range = own(gradient.rows.width);
  const auto sum_of = [&](const Slice& slice) {
    return sink.data + sink.starts[slice.parameter] + slice.start + range.begin;
  };
  const std::vector<Slice>& slices = plan_.catalogue.vectors[gradient.vector];
  const auto factor =
      gradient.factor ? frame_.read(*gradient.factor, range.begin) : Matrix<const T>{};
  kernel_.sum_rows(frame_.read(gradient.rows, range.begin), factor, frame_.rows, range.size(),
                   sum_of(slices[0]), add);
  for (std::size_t index = 1; index < slices.size(); ++index) {
    std::copy_n(sum_of(slices[0]), range.size(), sum_of(slices[index]));
  }
}

template class PassRunner<float>;
template class PassRunner<double>;

}  // namespace rnnfast
