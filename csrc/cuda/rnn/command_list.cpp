#include "cuda/rnn/command_list.h"

#include <algorithm>
#include <utility>

namespace rnnfast::gpu {

void Script::select(const BlockRows& block) {
  flush();
  block_ = block;
}

Assembler& Script::instructions() {
  if (!products_.empty()) flush();
  return instructions_;
}

void Script::add_steps(Assembler& routine, bool backward) {
  if (routine.empty()) return;
  flush();
  add_routine(routine, backward);
}

void Script::add(const std::vector<ColumnSum>& sums) {
  if (sums.empty()) return;
  flush();
  const Index widest = std::ranges::max(sums, {}, &ColumnSum::width).width;
  launches_.emplace_back([this, at = keep(sums), count = std::ssize(sums), widest,
                          rows = block_.rows](const std::byte* table, float* /*overflow*/) {
    add_column_sums(queue_, reinterpret_cast<const ColumnSum*>(table + at), count, widest, rows);
  });
}

void Script::run() {
  flush();
  // Up to 64 KB goes from pageable memory without waiting for the stream. Many such pieces would
  // cost more than the wait.
  constexpr Index kPiece = Index{64} << 10;
  const Index size = table_.size();
  const Index piece = size <= 16 * kPiece ? kPiece : size;
  auto* const table = queue_.allocate<std::byte>(size);
  for (Index at = 0; at < size; at += piece) {
    queue_.copy(table_.bytes().data() + at, std::min(piece, size - at), table + at);
  }
  auto* const overflow = queue_.allocate<float>(overflow_size_);
  for (const auto& launch : launches_) launch(table, overflow);
}

void Script::flush() {
  if (!instructions_.empty()) {
    add_routine(instructions_, std::nullopt);
    instructions_ = {};
  }
  if (products_.empty()) return;
  launches_.emplace_back([this, products = std::exchange(products_, {})](
                             auto* /*table*/, auto* /*overflow*/) { multiply(queue_, products); });
}

void Script::add_routine(Assembler& assembler, std::optional<bool> steps_go_backward) {
  const bool has_steps = steps_go_backward.has_value();
  Routine routine{};
  routine.rows = static_cast<int>(has_steps ? block_.batch : block_.rows);
  routine.steps = has_steps ? static_cast<int>(block_.steps) : 1;
  routine.backward = steps_go_backward.value_or(false);
  const Index code = keep(assembler.finish(queue_.limits, routine.rows, routine).bytes());
  const Index counters = routine.team_size > 1 ? Index{routine.teams} * kArrivalSpacing : 0;
  const Index arrivals = keep(std::vector<unsigned long long>(counters));
  overflow_size_ =
      std::max(overflow_size_, routine.overflow_size * routine.teams * routine.team_size);

  launches_.emplace_back([=, this, block = block_](std::byte* table, float* overflow) mutable {
    routine.code = table + code;
    routine.overflow = overflow;
    routine.arrivals = reinterpret_cast<unsigned long long*>(table + arrivals);
    routine.places = reinterpret_cast<const Place*>(table + block.places);
    if (has_steps) routine.rows_before = reinterpret_cast<const int*>(table + block.rows_before);
    launch(queue_, routine);
  });
}

}  // namespace rnnfast::gpu
