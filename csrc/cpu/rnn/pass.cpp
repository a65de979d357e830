#include "cpu/rnn/pass.h"

namespace rnnfast {
namespace {

// The weight gradient packs this many panels of an operand at a time.
constexpr Index kOperandPanels = 8;

}  // namespace

template <class T>
PassRunner<T>::PassRunner(const Plan& plan, const Packed<T>& packed, const Batch& batch,
                          const Arrays<T>& arrays, const Shard& shard,
                          const ThreadContext<T>& thread)
    : plan_(plan),
      batch_(batch),
      arrays_(arrays),
      shard_(shard),
      team_(thread.team),
      gemm_(*packed.gemm),
      executor_(thread.team, packed),
      positions_(thread.positions) {
  window_.areas[static_cast<int>(Area::kScratch)] = thread.scratch;
  window_.areas[static_cast<int>(Area::kVectors)] = packed.memory.get();
  window_.areas[static_cast<int>(Area::kNarrow)] = thread.narrow;
  window_.block_rows = shard.block_rows();
  window_.batch = shard.batch();
  executor_.masks = {&batch, positions_};
}

template <class T>
void PassRunner<T>::forward(const Program& pass, Index block, T* saved) {
  const auto& program = pass.forward;
  begin_block(pass, block, saved);
  const Index rows = shard_.active(steps_.begin);
  gather(program.inputs);
  for (const Transfer& state : program.states) {
    for (Index index = 0; index < rows; ++index) {
      move_state(state, index, index - shard_.batch(), true);
    }
  }
  team_.barrier();
  run(program.hoisted, pass.hoisted_weights + pass.recurrent_weights);

  for (Index step = steps_.begin; step < steps_.end && !program.step.empty(); ++step) {
    select_step(step);
    if (pass.step_reads_across) team_.barrier();
    run(program.step, pass.recurrent_weights);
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
  team_.barrier();
}

template <class T>
void PassRunner<T>::backward(const Program& pass, Index block, T* saved, const Gradients<T>& sink) {
  const auto& program = pass.backward;
  const auto move_states = [&](bool into_buffer) {
    for (const Transfer& state : program.states) {
      for (Index index = 0; index < shard_.active(steps_.begin); ++index) {
        move_state(state, index, index, into_buffer);
      }
    }
  };
  begin_block(pass, block, saved);
  move_states(true);
  gather(program.outputs);
  executor_.run(program.masks);
  team_.barrier();

  // A backward step reads only the thread's own columns of the step before, so no barrier is needed
  // between steps.
  for (Index step = steps_.end - 1; step >= steps_.begin && !program.step.empty(); --step) {
    select_step(step);
    run(program.step, pass.recurrent_weights);
  }

  select_block();
  team_.barrier();
  run(program.hoisted, pass.hoisted_weights + pass.recurrent_weights);
  scatter(program.inputs);
  // The gradient of a block of a matrix is split between threads by the block's own rows.
  team_.barrier();
  const bool add = block + 1 < shard_.blocks();
  for (const WeightGradient& gradient : program.weights) add_weight_gradient(gradient, sink, add);
  for (const VectorGradient& gradient : program.vectors) add_vector_gradient(gradient, sink);
  move_states(false);
  team_.barrier();
}

// `weights` counts all the weights that the team reads before it runs these phases again, which
// decides whether they stay in cache.
template <class T>
void PassRunner<T>::run(const Phases& phases, Index weights) {
  executor_.prefetches = !stays_in_cache(gemm_.words(weights) * sizeof(T), team_.size);
  executor_.run(phases);
}

template <class T>
void PassRunner<T>::begin_block(const Program& pass, Index block, T* saved) {
  steps_ = shard_.steps(block);
  shard_.locate(block, pass.reverse, positions_);
  executor_.masks.reverse = pass.reverse;
  if (saved != nullptr) {
    window_.areas[static_cast<int>(Area::kSaved)] =
        saved + block * pass.saved.at(shard_.block_rows(), shard_.batch());
  }
  select_block();
}

template <class T>
void PassRunner<T>::select_block() {
  window_.first_row = {};
  window_.rows = shard_.rows_before(steps_.end) - shard_.rows_before(steps_.begin);
}

template <class T>
void PassRunner<T>::select_step(Index step) {
  const Index first = shard_.rows_before(step) - shard_.rows_before(steps_.begin);
  window_.first_row[static_cast<int>(Rows::kBlock)] = first;
  window_.first_row[static_cast<int>(Rows::kPrevious)] =
      step == steps_.begin ? -shard_.batch() : first - shard_.active(step - 1);
  window_.rows = shard_.active(step);
}

template <class T>
void PassRunner<T>::gather(const std::vector<Transfer>& transfers) {
  for (const auto& [buffer, port, add] : transfers) {
    const Range range = own_columns(buffer.width);
    const Sequence<T>& from = arrays_.sequences[port.array];
    kernel_.gather({from.data + port.column + range.begin, from.step_stride, from.row_stride},
                   positions_, window_.rows, range.size(), window_.at(buffer, range.begin));
  }
}

template <class T>
void PassRunner<T>::scatter(const std::vector<Transfer>& transfers) {
  for (const auto& [buffer, port, add] : transfers) {
    // Another thread may have written these columns through a port of a different width, so adding
    // to them needs a barrier.
    if (add) team_.barrier();
    const Range range = own_columns(buffer.width);
    Sequence<T> to = arrays_.sequences[port.array];
    to.data += port.column + range.begin;
    kernel_.scatter(window_.read(buffer, range.begin), positions_, window_.rows, range.size(), to,
                    add);
  }
}

template <class T>
void PassRunner<T>::move_state(const Transfer& state, Index index, Index row, bool into_buffer) {
  const Range range = own_columns(state.buffer.width);
  const Port& port = state.port;
  T* const kept = arrays_.states[port.array] +
                  (port.slot * batch_.rows + shard_.row(index)) * plan_.states[port.array].width +
                  port.column + range.begin;
  T* const working = window_.at(state.buffer, range.begin).data + row * state.buffer.stride;
  std::copy_n(into_buffer ? kept : working, range.size(), into_buffer ? working : kept);
}

// Each thread computes the rows of the weight gradient that match its columns of the gates, so no
// two threads write the same element.
template <class T>
void PassRunner<T>::add_weight_gradient(const WeightGradient& gradient, const Gradients<T>& sink,
                                        bool add) {
  const Index stride = (shard_.block_rows() | 1) * kPanel<T>;
  if (!packed_operand_) packed_operand_ = allocate<T>(kOperandPanels, stride);
  const Index width = gradient.operand.width;
  const Index groups = ceil_div(width, kOperandPanels * kPanel<T>);
  const std::vector<Matrix<const T>> d_targets = own_gradients(gradient);

  for (Index group = 0; group < groups; ++group) {
    const Range columns = column_range<T>(width, group, groups);
    pack_operand(gradient.operand, columns, {packed_operand_.get(), stride});
    for (std::size_t index = 0; index < d_targets.size(); ++index) {
      const auto& [d_target, matrix, is_first] = gradient.matrices[index];
      const Range rows = own_columns(d_target.width);
      GemmArgs<T> args;
      args.out = sink.of_matrix(matrix);
      args.out.data += rows.begin * args.out.stride + columns.begin;
      args.addend = {add || !is_first ? args.out.data : nullptr, args.out.stride};
      args.rows = rows.size();
      args.columns = columns.size();
      args.factor_count = 1;
      args.factors[0] = {d_targets[index].data,
                         1,
                         d_targets[index].stride,
                         {packed_operand_.get(), stride},
                         gemm_.words(window_.rows)};
      gemm_.multiply(args);
      team_.worker.report_work(args.rows * args.columns * window_.rows);
    }
  }
}

// Returns this thread's columns of the gates' gradients, converted to the GEMM's precision.
template <class T>
std::vector<Matrix<const T>> PassRunner<T>::own_gradients(const WeightGradient& gradient) {
  std::vector<Matrix<const T>> found;
  Index stride = 0;
  for (const auto& [d_target, matrix, is_first] : gradient.matrices) {
    found.push_back(window_.read(d_target, own_columns(d_target.width).begin));
    stride =
        std::max(stride, (ceil_div(own_columns(d_target.width).size(), kPanel<T>) | 1) * kPanel<T>);
  }
  if (gemm_.narrow_columns == nullptr) return found;

  const Index size = gemm_.words(shard_.block_rows()) * stride;
  T* copy = narrow_gradients_.at_least(std::ssize(found), size);
  for (std::size_t index = 0; index < found.size(); ++index, copy += size) {
    const Index columns = own_columns(gradient.matrices[index].d_target.width).size();
    gemm_.narrow_columns(found[index], window_.rows, columns, {copy, stride});
    found[index] = {copy, stride};
  }
  return found;
}

template <class T>
void PassRunner<T>::pack_operand(const Buffer& operand, Range columns, Matrix<T> panels) {
  if (operand.rows != Rows::kPrevious) {
    kernel_.pack(window_.read(operand, columns.begin), window_.rows, columns.size(), panels);
  } else {
    // The previous states are not contiguous once some rows have ended, so they are packed step by
    // step.
    Matrix<T> rest = panels;
    for (Index step = steps_.begin; step < steps_.end; ++step) {
      select_step(step);
      kernel_.pack(window_.read(operand, columns.begin), window_.rows, columns.size(), rest);
      rest.data += window_.rows * kPanel<T>;
    }
    select_block();
  }
  if (gemm_.narrow_columns == nullptr) return;
  for (Index panel = 0; panel * kPanel<T> < columns.size(); ++panel) {
    T* const lines = panels.data + panel * panels.stride;
    gemm_.narrow_columns({lines, kPanel<T>}, window_.rows, kPanel<T>, {lines, kPanel<T>});
  }
}

template <class T>
void PassRunner<T>::add_vector_gradient(const VectorGradient& gradient, const Gradients<T>& sink) {
  const Range range = own_columns(gradient.rows.width);
  const auto factor =
      gradient.factor ? window_.read(*gradient.factor, range.begin) : Matrix<const T>{};
  kernel_.sum_rows(window_.read(gradient.rows, range.begin), factor, window_.rows, range.size(),
                   sink.of_vector(gradient.vector) + range.begin, true);
}

template class PassRunner<float>;
template class PassRunner<double>;

}  // namespace rnnfast
