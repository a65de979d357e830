#include "cpu/rnn/pass.h"

#include <utility>

namespace rnnfast {

template <class T>
PassRunner<T>::PassRunner(const Plan& plan, const Packed<T>& packed, const Batch& batch,
                          const Arrays<T>& arrays, const Shard& shard,
                          const ThreadContext<T>& thread)
    : plan_(plan),
      batch_(batch),
      arrays_(arrays),
      shard_(shard),
      team_(thread.team),
      row_group_(thread.row_group),
      packers_(thread.packers),
      gemm_(*packed.gemm),
      executor_(thread.row_group, packed, thread.narrow, thread.shared_narrow),
      positions_(thread.positions),
      packed_operand_(thread.packed_operand) {
  // A small batch leaves some row groups with work only outside the time loop.
  const Index stepping = std::clamp<Index>(shard.batch() / kMinRows, 1, groups_);
  if (group_ < stepping) sequences_ = even_share(shard.batch(), group_, stepping);
  window_.areas[static_cast<int>(Area::kScratch)] = thread.scratch;
  window_.areas[static_cast<int>(Area::kVectors)] = packed.memory.get();
  window_.block_rows = shard.block_rows();
  window_.batch = shard.batch();
  executor_.masks = {&batch, positions_};
}

template <class T>
void PassRunner<T>::forward(const Program& pass, Index block, T* saved) {
  const auto& program = pass.forward;
  begin_block(pass, block, saved);
  read_ahead(pass, Sweep::kForward, block + 1, saved);
  const Range sequences = own_sequences(steps_.begin);
  gather(program.inputs);
  for (const Transfer& state : program.states) {
    for (Index index = sequences.begin; index < sequences.end; ++index) {
      move_state(state, index, index - shard_.batch(), true);
    }
  }
  row_group_.barrier();
  run(program.hoisted, pass.hoisted_weights + pass.recurrent_weights);

  exchange_rows();
  for (Index step = steps_.begin; step < steps_.end && !program.step.empty(); ++step) {
    select_step(step);
    if (window_.rows == 0) break;
    if (pass.step_reads_across) row_group_.barrier();
    run(program.step, pass.recurrent_weights);
  }
  exchange_rows();

  select_block();
  scatter(program.outputs);
  for (const Transfer& state : program.states) {
    for (Index index = sequences.begin; index < sequences.end; ++index) {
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
      const Range sequences = own_sequences(steps_.begin);
      for (Index index = sequences.begin; index < sequences.end; ++index) {
        move_state(state, index, index, into_buffer);
      }
    }
  };
  begin_block(pass, block, saved);
  read_ahead(pass, Sweep::kBackward, block - 1, saved);
  move_states(true);
  gather(program.outputs);
  executor_.run(program.masks);
  team_.barrier();

  // A backward step reads only the thread's own columns of the step before, so no barrier is needed
  // between steps.
  for (Index step = steps_.end - 1; step >= steps_.begin && !program.step.empty(); --step) {
    select_step(step);
    if (window_.rows > 0) run(program.step, pass.recurrent_weights);
  }

  select_block();
  team_.barrier();
  run(program.hoisted, pass.hoisted_weights + pass.recurrent_weights);
  scatter(program.inputs);
  // The gradient of a block of a matrix is split between threads by the block's own rows.
  team_.barrier();
  window_.first_row = {};
  window_.rows = block_rows();
  const bool add = block + 1 < shard_.blocks();
  for (const WeightGradient& gradient : program.weights) add_weight_gradient(gradient, sink, add);
  for (const VectorGradient& gradient : program.vectors) add_vector_gradient(gradient, sink);
  move_states(false);
  team_.barrier();
}

template <class T>
void PassRunner<T>::add_deferred(const Program& pass) {
  const Sequence<T>* from = deferred.data();
  for (const auto& [buffer, port, add] : pass.backward.inputs) {
    if (!add) continue;
    Sequence<T> to = arrays_.sequences[port.array];
    to.data += port.column;
    for (Index index = 0; index < shard_.batch(); ++index) {
      for (Index step = team_.rank; step < shard_.length(index); step += team_.size) {
        const StepRow position{step, shard_.row(index)};
        const T* const row =
            from->data + step * from->step_stride + position.row * from->row_stride;
        kernel_.scatter({row, 0}, &position, 1, buffer.width, to, true);
      }
    }
    ++from;
  }
  team_.barrier();
}

// `weights` counts all the weights that the team reads before it runs these phases again, which
// decides whether they stay in cache.
template <class T>
void PassRunner<T>::run(const Phases& phases, Index weights) {
  executor_.prefetches = !stays_in_cache(gemm_.words(weights) * sizeof(T), row_group_.size);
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

// A small layer does few multiply-adds for each byte of its sequences and saved values, and would
// otherwise wait for them to come from beyond the L2 cache.
template <class T>
void PassRunner<T>::read_ahead(const Program& pass, Sweep sweep, Index block, const T* saved) {
  ReadAhead& ahead = executor_.ahead;
  ahead.count = 0;
  ahead.done = 0;
  if (block < 0 || block == shard_.blocks() || team_.size > 1 || shard_.batch() < kMinRows) return;
  Index total = 0;
  const auto add = [&](const T* first, Index size, Index stride, Index count) {
    constexpr Index kBytes = sizeof(T);
    if (size == 0 || ahead.count == std::ssize(ahead.runs)) return;
    if (size == stride) size *= std::exchange(count, 1);
    ahead.runs[ahead.count++] = {reinterpret_cast<std::uintptr_t>(first), size * kBytes,
                                 stride * kBytes, count};
    total += size * count * kBytes;
  };
  Range steps = shard_.steps(block);
  if (pass.reverse) steps = {batch_.steps - steps.end, batch_.steps - steps.begin};
  const auto add_sequences = [&](const std::vector<Transfer>& transfers) {
    // With lengths, a shard's rows lie apart.
    if (!batch_.lengths.empty()) return;
    for (const Transfer& transfer : transfers) {
      const auto [data, step_stride, row_stride] = arrays_.sequences[transfer.port.array];
      const T* const first = data + steps.begin * step_stride + shard_.row(0) * row_stride;
      if (row_stride <= step_stride) {
        add(first, shard_.batch() * row_stride, step_stride, steps.size());
      } else {
        add(first, steps.size() * step_stride, row_stride, shard_.batch());
      }
    }
  };
  if (saved != nullptr) {
    const Index size = pass.saved.at(shard_.block_rows(), shard_.batch());
    add(saved + block * size, size, 0, 1);
  }
  const bool is_forward = sweep == Sweep::kForward;
  add_sequences(is_forward ? pass.forward.outputs : pass.backward.inputs);
  add_sequences(is_forward ? pass.forward.inputs : pass.backward.outputs);
  const Index work = block_rows() * gemm_.words(pass.hoisted_weights + pass.recurrent_weights);
  if (work == 0 || 2 * total > machine().l2_bytes) ahead.count = 0;
  // The margin covers the runs that end part-way through a tile.
  if (ahead.count > 0)
    ahead.bytes_per_multiply_add = 1.2F * static_cast<float>(total) / static_cast<float>(work);
}

template <class T>
void PassRunner<T>::select_block() {
  const Range rows = even_share(block_rows(), group_, groups_);
  window_.first_row = {};
  window_.first_row[static_cast<int>(Rows::kBlock)] = rows.begin;
  window_.rows = rows.size();
}

template <class T>
void PassRunner<T>::select_step(Index step) {
  const Range own = own_sequences(step);
  const Index first = shard_.rows_before(step) - shard_.rows_before(steps_.begin);
  window_.first_row[static_cast<int>(Rows::kBlock)] = first + own.begin;
  window_.first_row[static_cast<int>(Rows::kPrevious)] = first_previous_row(step) + own.begin;
  window_.first_row[static_cast<int>(Rows::kStep)] = own.begin;
  window_.rows = own.size();
}

template <class T>
Index PassRunner<T>::first_previous_row(Index step) const {
  if (step == steps_.begin) return -shard_.batch();
  return shard_.rows_before(step - 1) - shard_.rows_before(steps_.begin);
}

template <class T>
void PassRunner<T>::gather(const std::vector<Transfer>& transfers) {
  for (const auto& [buffer, port, add] : transfers) {
    const Range range = own_columns(buffer.width);
    const Sequence<T>& from = arrays_.sequences[port.array];
    kernel_.gather({from.data + port.column + range.begin, from.step_stride, from.row_stride},
                   positions_ + window_.first_block_row(), window_.rows, range.size(),
                   window_.at(buffer, range.begin));
  }
}

template <class T>
void PassRunner<T>::scatter(const std::vector<Transfer>& transfers) {
  const Sequence<T>* next_deferred = deferred.data();
  for (const auto& [buffer, port, add] : transfers) {
    const bool adds_now = add && deferred.empty();
    // Another thread may have written these columns through a port of a different width, so adding
    // to them needs a barrier.
    if (adds_now) row_group_.barrier();
    const Range range = own_columns(buffer.width);
    Sequence<T> to = arrays_.sequences[port.array];
    to.data += port.column;
    if (add && !adds_now) to = *next_deferred++;
    to.data += range.begin;
    kernel_.scatter(window_.read(buffer, range.begin), positions_ + window_.first_block_row(),
                    window_.rows, range.size(), to, adds_now);
  }
}

template <class T>
void PassRunner<T>::move_state(const Transfer& state, Index index, Index row, bool into_buffer) {
  const Range range = own_columns(state.buffer.width);
  const Port& port = state.port;
  T* const kept = arrays_.states[port.array] +
                  (port.slot * batch_.rows + shard_.row(index)) * plan_.states[port.array].width +
                  port.column + range.begin;
  T* const working = window_.start_of(state.buffer) + row * state.buffer.stride + range.begin;
  std::copy_n(into_buffer ? kept : working, range.size(), into_buffer ? working : kept);
}

// Each thread computes the rows of the weight gradient that match its columns of the gates, and
// each row group some of its columns, so no two threads write the same element.
template <class T>
void PassRunner<T>::add_weight_gradient(const WeightGradient& gradient, const Gradients<T>& sink,
                                        bool add) {
  const Index stride = (shard_.block_rows() | 1) * kPanel<T>;
  const Range own = column_range<T>(gradient.operand.width, group_, groups_);
  if (own.size() == 0) return;
  const Index pieces = ceil_div(own.size(), kOperandPanels * kPanel<T>);
  const std::vector<Matrix<const T>> d_targets = own_gradients(gradient);

  for (Index piece = 0; piece < pieces; ++piece) {
    const Range columns = column_range<T>(own.size(), piece, pieces).shifted(own.begin);
    // The packers share the work, once all have finished with the piece before.
    const Range to_pack = column_range<T>(columns.size(), packers_.rank, packers_.size);
    packers_.barrier();
    pack_operand(gradient.operand, to_pack.shifted(columns.begin),
                 {packed_operand_ + to_pack.begin / kPanel<T> * stride, stride});
    packers_.barrier();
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
                         {packed_operand_, stride},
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
      const T* const first = window_.start_of(operand) + first_previous_row(step) * operand.stride;
      kernel_.pack({first + columns.begin, operand.stride}, shard_.active(step), columns.size(),
                   rest);
      rest.data += shard_.active(step) * kPanel<T>;
    }
  }
  if (gemm_.narrow_columns == nullptr) return;
  for (Index panel = 0; panel * kPanel<T> < columns.size(); ++panel) {
    T* const lines = panels.data + panel * panels.stride;
    gemm_.narrow_columns({lines, kPanel<T>}, window_.rows, kPanel<T>, {lines, kPanel<T>});
  }
}

template <class T>
void PassRunner<T>::add_vector_gradient(const VectorGradient& gradient, const Gradients<T>& sink) {
  const Range range = column_range<T>(gradient.rows.width, team_.rank, team_.size);
  const auto factor =
      gradient.factor ? window_.read(*gradient.factor, range.begin) : Matrix<const T>{};
  kernel_.sum_rows(window_.read(gradient.rows, range.begin), factor, window_.rows, range.size(),
                   sink.of_vector(gradient.vector) + range.begin, true);
}

template class PassRunner<float>;
template class PassRunner<double>;

}  // namespace rnnfast
