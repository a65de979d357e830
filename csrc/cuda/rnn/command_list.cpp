#include "cuda/rnn/command_list.h"

#include <algorithm>
#include <utility>

namespace rnnfast::gpu {

void CommandList::select(const BlockRows& block) {
  flush();
  block_ = block;
}

Assembler& CommandList::instructions() {
  if (!products_.empty()) flush();
  return instructions_;
}

void CommandList::add_steps(Assembler& assembler, bool backward) {
  if (assembler.empty()) return;
  flush();
  add_interpreter_launch(assembler, backward);
}

void CommandList::add(const std::vector<ColumnSum>& sums) {
  if (sums.empty()) return;
  flush();
  const Index widest = std::ranges::max(sums, {}, &ColumnSum::width).width;
  launches_.emplace_back([this, at = add_table(sums), count = std::ssize(sums), widest,
                          rows = block_.rows](const std::byte* table, float* /*overflow*/) {
    add_column_sums(queue_, reinterpret_cast<const ColumnSum*>(table + at), count, widest, rows);
  });
}

void CommandList::run() {
  flush();
  // A copy of up to 64 KB from pageable memory does not wait for the stream, so small tables go in
  // such pieces. For a large table, the many copies would cost more than the wait.
  constexpr Index kPiece = Index{64} << 10;
  const Index size = table_.size();
  const Index piece = size <= 16 * kPiece ? kPiece : size;
  auto* const table = queue_.allocate<std::byte>(size);
  for (Index at = 0; at < size; at += piece) {
    queue_.upload_to(std::span(table_.bytes()).subspan(at, std::min(piece, size - at)), table + at);
  }
  auto* const overflow = queue_.allocate<float>(overflow_size_);
  for (const auto& launch : launches_) launch(table, overflow);
}

void CommandList::flush() {
  if (!instructions_.empty()) {
    add_interpreter_launch(instructions_, std::nullopt);
    instructions_ = {};
  }
  if (products_.empty()) return;
  launches_.emplace_back([this, products = std::exchange(products_, {})](
                             auto* /*table*/, auto* /*overflow*/) { gemm(queue_, products); });
}

void CommandList::add_interpreter_launch(Assembler& assembler,
                                         std::optional<bool> steps_go_backward) {
  const bool has_steps = steps_go_backward.has_value();
  InterpreterArgs args{};
  args.rows = static_cast<int>(has_steps ? block_.batch : block_.rows);
  args.steps = has_steps ? static_cast<int>(block_.steps) : 1;
  args.backward = steps_go_backward.value_or(false);
  const Index code = add_table(assembler.finish(queue_.limits, args.rows, args).bytes());
  const Index counters = args.team_size > 1 ? Index{args.teams} * kArrivalSpacing : 0;
  const Index arrivals = add_table(std::vector<unsigned long long>(counters));
  overflow_size_ = std::max(overflow_size_, args.overflow_size * args.teams * args.team_size);

  launches_.emplace_back([=, this, block = block_](std::byte* table, float* overflow) mutable {
    args.code = table + code;
    args.overflow = overflow;
    args.arrivals = reinterpret_cast<unsigned long long*>(table + arrivals);
    args.row_infos = reinterpret_cast<const RowInfo*>(table + block.row_infos);
    if (has_steps) args.rows_before = reinterpret_cast<const int*>(table + block.rows_before);
    launch_interpreter(queue_, args);
  });
}

}  // namespace rnnfast::gpu
