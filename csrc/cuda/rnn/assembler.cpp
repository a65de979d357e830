#include "cuda/rnn/assembler.h"

#include <algorithm>
#include <utility>

namespace rnnfast::gpu {
namespace {

Index own_columns(Index width, Index team_size) {
  return round_up(ceil_div(width, team_size), kQuad);
}

// A block's own memory, in floats: on chip while there is room, and otherwise in GPU memory.
class Spots {
 public:
  explicit Spots(Index shared_bytes) : room_(shared_bytes / Index{sizeof(float)}) {}

  Spot take(Index size) {
    size = round_up(size, kQuad);
    if (on_chip + size <= room_) return std::exchange(on_chip, on_chip + size);
    return ~std::exchange(overflow, overflow + size);
  }

  Index on_chip = 0;
  Index overflow = 0;

 private:
  Index room_;
};

}  // namespace

void Assembler::end_phase() {
  if (phases_.back().instruction == std::ssize(instructions_)) return;
  phases_.push_back({static_cast<int>(products_.size()), static_cast<int>(statistics_.size()),
                     static_cast<int>(instructions_.size())});
}

Index Assembler::weights_for(Index team_size) const {
  Index total = 0;
  for (const PartialProduct& product : products_) {
    total += own_columns(product.columns.width, team_size) * product.depth;
  }
  return total;
}

// Teams are as many as can each keep all the weights on chip: a smaller team reads fewer rows. A
// team of one never waits, so it does not grow; any other takes its share of the idle blocks.
void Assembler::split(const Limits& limits, Index rows, Routine& routine) const {
  constexpr Index kBlocksWithoutProducts = 3;  // for each multiprocessor
  const Index blocks = limits.multiprocessors * (products_.empty() ? kBlocksWithoutProducts : 1);
  // An eighth is left for the code and the results.
  const Index room = limits.shared_bytes / Index{sizeof(float)} * 7 / 8;
  Index team_size = 1;
  while (team_size < blocks && weights_for(team_size) > room) ++team_size;

  const Index team_rows = ceil_div(rows, blocks / team_size);
  const Index teams = ceil_div(rows, team_rows);
  if (team_size > 1) {
    Index widest = 0;
    for (const PartialProduct& product : products_) {
      widest = std::max<Index>(widest, product.columns.width);
    }
    team_size = ceil_div(widest, own_columns(widest, blocks / teams));
  }
  routine.teams = static_cast<int>(teams);
  routine.team_size = static_cast<int>(team_size);
  routine.team_rows = static_cast<int>(team_rows);
  routine.chunk_rows = std::min(routine.team_rows, products_.empty() ? 256 : 32);
  routine.tile_rows = 0;
  if (!products_.empty()) routine.tile_rows = team_rows > 4 ? 8 : 4;
  if (!products_.empty() && team_rows == 1) routine.tile_rows = 1;
}

Index Assembler::lay_out_results(const Routine& routine) {
  const auto share = [&](Columns& columns) {
    columns.own = static_cast<int>(own_columns(columns.width, routine.team_size));
  };
  Index largest = 0;
  for (std::size_t phase = 0; phase + 1 < phases_.size(); ++phase) {
    Index size = 0;
    for (int index = phases_[phase].product; index < phases_[phase + 1].product; ++index) {
      PartialProduct& product = products_[index];
      share(product.columns);
      product.result = std::exchange(size, size + Index{routine.chunk_rows} * product.columns.own);
    }
    for (int index = phases_[phase].statistics; index < phases_[phase + 1].statistics; ++index) {
      statistics_[index].result = std::exchange(size, size + Index{routine.chunk_rows} * 2);
    }
    largest = std::max(largest, size);
  }
  for (Instruction& instruction : instructions_) {
    using Kind = Instruction::Kind;
    share(instruction.columns);
    if (instruction.kind == Kind::kSum && instruction.sum.count > 0) {
      instruction.sum.first_result = products_[instruction.sum.first_result].result;
    }
    if (instruction.kind == Kind::kNorm || instruction.kind == Kind::kNormGradient) {
      instruction.norm.statistics = statistics_[instruction.norm.statistics].result;
    }
  }
  return largest;
}

Table Assembler::finish(const Limits& limits, Index rows, Routine& routine) {
  end_phase();
  split(limits, rows, routine);
  const Index results = lay_out_results(routine);
  const auto write_code = [&] {
    Table code;
    code.append(instructions_);
    routine.products_at = static_cast<int>(code.append(products_));
    routine.statistics_at = static_cast<int>(code.append(statistics_));
    routine.phases_at = static_cast<int>(code.append(phases_));
    return code;
  };
  routine.phases = static_cast<int>(phases_.size()) - 1;
  routine.code_bytes = static_cast<int>(write_code().size());

  Spots spots(limits.shared_bytes);
  routine.code_on_chip = routine.code_bytes <= limits.shared_bytes / 4;
  if (routine.code_on_chip) spots.take(routine.code_bytes / Index{sizeof(float)});
  routine.results = spots.take(results);
  for (PartialProduct& product : products_) {
    product.weights = spots.take(Index{product.columns.own} * product.depth);
  }
  routine.shared_bytes = static_cast<int>(spots.on_chip * sizeof(float));
  routine.overflow_size = spots.overflow;
  return write_code();
}

}  // namespace rnnfast::gpu
