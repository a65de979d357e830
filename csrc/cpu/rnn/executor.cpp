#include "cpu/rnn/executor.h"

#include <bit>
#include <utility>

namespace rnnfast {
namespace {

// Other cores have just written this step's operands. Prefetching them all at once overlaps the
// cache misses that the tiles would otherwise take one by one.
template <class T>
void prefetch_operands(const GemmArgs<T>& args) {
  for (const GemmFactor<T>& factor : std::span(args.factors).first(args.factor_count)) {
    for (Index row = 0; row < args.rows; ++row) {
      for (Index word = 0; word < factor.depth; word += kPanel<T>) {
        __builtin_prefetch(factor.left + row * factor.row_stride + word, 0, 2);
      }
    }
  }
}

// Multiplies row by row, leaving out the zeros at both ends of the left operand.
template <class T>
void look_up(GemmArgs<T> args, const GemmKernels<T>& gemm) {
  // A narrow word is compared as an integer, because it may look like a subnormal number.
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  const auto is_set = [](const T& word) { return std::bit_cast<Bits>(word) != 0; };
  GemmFactor<T>& factor = args.factors[0];
  factor.next_panels = {};
  const Index depth = factor.depth;
  for (Index rows = std::exchange(args.rows, 1); rows > 0; --rows) {
    const std::span words(factor.left + gemm.header, depth);
    const auto first = std::ranges::find_if(words, is_set);
    factor.skipped = first - words.begin();
    factor.depth =
        std::find_if(words.rbegin(), std::reverse_iterator(first), is_set).base() - first;
    gemm.multiply(args);
    factor.left += factor.row_stride;
    args.out.data += args.out.stride;
    if (args.addend.data != nullptr) args.addend.data += args.addend.stride;
  }
}

}  // namespace

template <class T>
void Executor<T>::run(const Phases& phases) {
  if (window.rows == 0) return;
  for (const Phase& phase : phases) {
    if (&phase != phases.data()) team_.barrier();
    if (!phase.narrowed.empty()) narrow_operands(phase);
    const Index own_tiles = count_tiles(phase);
    tiles_ = own_tiles * team_.size;
    for (tile_ = own_tiles * team_.rank; tile_ < own_tiles * (team_.rank + 1); ++tile_) {
      for (const Op& op : phase.ops) {
        if (prefetches && std::holds_alternative<ProductOp>(op)) {
          find_next_product(phases, &phase, &op);
        }
        std::visit([&](const auto& typed) { run(typed); }, op);
      }
    }
    team_.worker.report_work(window.rows * phase.width * kElementWork);
  }
}

// Work on whole rows is either repeated by every thread, or split by rows between two barriers.
template <class T>
bool Executor<T>::pays_to_split_rows(Index width) const {
  constexpr Index kElementsPerBarrier = 3000;
  return team_.size > 1 &&
         window.rows * width * (team_.size - 1) > 2 * kElementsPerBarrier * team_.size;
}

template <class T>
void Executor<T>::narrow_operands(const Phase& phase) {
  const bool splits = pays_to_split_rows(phase.narrowed[0].first.width);
  window.areas[static_cast<int>(Area::kNarrow)] = splits ? shared_narrow_ : narrow_;
  const RowWindow<T> rows = splits ? own_rows() : window;
  if (splits) team_.barrier();
  for (const auto& [operand, copy] : phase.narrowed) {
    gemm_.narrow_left(rows.read(operand), rows.rows, operand.width, 0, operand.width,
                      rows.at(copy));
  }
  if (splits) team_.barrier();
}

// Finds the product that `run` will reach next, so that its weights can be prefetched. After the
// last phase, the search wraps round to the next step.
template <class T>
void Executor<T>::find_next_product(const Phases& phases, const Phase* phase, const Op* op) {
  Index tile = tile_;
  Index tiles = tiles_;
  do {
    if (op != &phase->ops.back()) {
      ++op;
      continue;
    }
    if (++tile == tiles / team_.size * (team_.rank + 1)) {
      phase = phase == &phases.back() ? phases.data() : phase + 1;
      tiles = count_tiles(*phase) * team_.size;
      tile = tiles / team_.size * team_.rank;
    }
    op = phase->ops.data();
  } while (!std::holds_alternative<ProductOp>(*op));
  next_product_ = std::get_if<ProductOp>(op);
  const Range next = column_range<T>(next_product_->target.width, tile, tiles);
  const Range written = next_product_->columns;
  next_column_ = std::clamp(next.begin, written.begin, written.end) - written.begin;
}

// Returns the number of tiles for each thread. A tile is narrow enough for its gates to stay in the
// L1 cache between the GEMM and the pointwise maths.
template <class T>
Index Executor<T>::count_tiles(const Phase& phase) const {
  const Index panels = window.rows <= 8 ? 16 : 4;
  if (phase.whole_rows || (prefetches && !phase.has_products) ||
      phase.width <= panels * kPanel<T> * team_.size)
    return 1;
  return ceil_div(phase.width, panels * kPanel<T> * team_.size);
}

template <class T>
Range Executor<T>::columns(Index width) const {
  return column_range<T>(width, tile_, tiles_);
}

template <class T>
Range Executor<T>::padded_columns(Index width) const {
  return columns(round_up(width, kPanel<T>));
}

template <class T>
void Executor<T>::run(const ProductOp& op) {
  const Range range = padded_columns(op.target.width)
                          .within({op.columns.begin, round_up(op.columns.end, kPanel<T>)});
  if (range.size() == 0) return;
  if (packed_.in_place != nullptr) {
    run_in_place(op, range.within(op.columns));
    return;
  }
  GemmArgs<T> args;
  args.out = window.at(op.target, range.begin);
  args.addend = op.addend ? window.read(*op.addend, range.begin) : Matrix<const T>{};
  args.rows = window.rows;
  args.columns = range.size();
  args.factor_count = 0;
  Index depth = 0;
  for (const Factor& factor : op.factors) {
    const bool has_next = prefetches && args.factor_count < std::ssize(next_product_->factors);
    args.factors[args.factor_count] = {
        window.at(factor.operand, gemm_.words(factor.first)).data,
        factor.operand.stride,
        1,
        packed_.panels(factor, range.begin - op.columns.begin),
        gemm_.words(factor.depth),
        has_next ? packed_.panels(next_product_->factors[args.factor_count], next_column_)
                 : Matrix<const T>{}};
    ++args.factor_count;
    depth += factor.depth;
  }
  if (op.is_lookup) {
    look_up(args, gemm_);
    team_.worker.report_work(args.rows * (args.columns + depth));
    return;
  }
  args.ahead = &ahead;
  if (team_.size > 1 && tile_ * team_.size == tiles_ * team_.rank && window.rows <= window.batch) {
    prefetch_operands(args);
  }
  gemm_.multiply(args);
  team_.worker.report_work(args.rows * args.columns * depth);
}

template <class T>
void Executor<T>::run_in_place(const ProductOp& op, Range range) {
  InPlaceArgs<T> args;
  args.out = window.at(op.target, range.begin);
  args.addend = op.addend ? window.read(*op.addend, range.begin) : Matrix<const T>{};
  args.rows = window.rows;
  args.columns = range.size();
  args.factor_count = 0;
  for (const Factor& factor : op.factors) {
    const Slice& slice = packed_.in_place[factor.matrix];
    Matrix<const T> weights = packed_.matrices[factor.matrix];
    weights.data += (range.begin - op.columns.begin) * slice.row_stride() +
                    factor.first * slice.column_stride();
    args.factors[args.factor_count++] = {window.read(factor.operand, factor.first), weights,
                                         slice.transposed, factor.depth};
    team_.worker.report_work(args.rows * args.columns * factor.depth);
  }
  kernel_.gemm_in_place(args);
}

template <class T>
void Executor<T>::run(const StageOp& op) {
  const Range range = padded_columns(op.width);
  if (range.size() == 0) return;
  std::array<Matrix<T>, kMaxStageRegisters> registers;
  for (std::size_t index = 0; index < op.buffers.size(); ++index) {
    registers[index] = window.at(op.buffers[index], range.begin);
  }
  kernel_.run_stage({window.rows, range.size(), registers.data(), std::ssize(op.buffers),
                     op.constants.data(), std::ssize(op.constants), op.temporaries,
                     op.instructions.data(), std::ssize(op.instructions)});
  team_.worker.report_work(window.rows * range.size() * std::ssize(op.instructions));
}

template <class T>
void Executor<T>::run(const GatherOp& op) {
  const Range range = columns(op.target.width);
  const Matrix<T> to = window.at(op.target, range.begin);
  for (const auto& [source, whole] : op.runs) {
    const Run run = tiles_ == 1 ? whole : whole.clipped(range);
    if (run.count == 0) continue;
    kernel_.move_columns(window.read(source), window.rows, run, op.combine, to);
    team_.worker.report_work(window.rows * run.count);
  }
}

template <class T>
void Executor<T>::run(const NormOp& op) {
  const auto kernel = op.is_gradient ? kernel_.norm_backward : kernel_.norm_forward;
  // Only the statistics are repeated, but splitting rows also moves the results between cores.
  if (pays_to_split_rows(std::ssize(op.parts) * op.parts[0].output.width / 8)) {
    team_.barrier();
    kernel(own_rows().norm_args(op));
    team_.barrier();
    return;
  }
  NormArgs<T> args = window.norm_args(op);
  args.write_scale = team_.rank == 0;
  for (auto& part : std::span(args.parts).first(args.part_count)) {
    const Range range = padded_columns(part.width);
    part.begin = range.begin;
    part.end = range.end;
  }
  kernel(args);
}

template <class T>
void Executor<T>::run(const MaskOp& op) {
  const Range range = padded_columns(op.target.width);
  const Matrix<T> to = window.at(op.target, range.begin);
  const StepRow* const positions = masks.positions + window.first_block_row();
  if (op.mask.kind != Mask::Kind::kResets) {
    kernel_.draw_mask(op.mask, masks.batch->seed, masks.batch->first_step, positions, window.rows,
                      range.begin, range.size(), to);
    return;
  }
  for (Index row = 0; row < window.rows; ++row) {
    const bool reset = masks.batch->is_reset(positions[row], masks.reverse);
    std::fill_n(to.data + row * to.stride, range.size(), static_cast<T>(reset ? 0 : 1));
  }
}

template class Executor<float>;
template class Executor<double>;

}  // namespace rnnfast
