#include "cuda/rnn/assembler.h"

#include <algorithm>
#include <utility>

namespace rnnfast::gpu {
namespace {

Index own_columns(Index width, Index team_size) {
  return round_up(ceil_div(width, team_size), kQuad);
}

// Allocates block memory, in floats: from shared memory while there is room, and
// otherwise from its overflow area in global memory.
class BlockMemoryAllocator {
 public:
  explicit BlockMemoryAllocator(Index shared_bytes) : room_(shared_bytes / Index{sizeof(float)}) {}

  BlockMemoryOffset take(Index size) {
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

// Splits the rows between teams of thread blocks, and the columns within each team.
//
// A team starts as the fewest thread blocks whose shared memory holds all the weights, and the GPU
// is filled with such teams, since more teams mean fewer rows for each. Thread blocks that are left
// over then enlarge the teams, except that a team of one stays so, as it needs no barrier.
//
// Example: a batch of 64 on 132 multiprocessors with 227 KiB each, which is room for 50,848
// weights. An LSTM of width 512 has 4 × 512 recurrent weights for each column, so a thread block
// holds 24 columns and a team needs 22 thread blocks. That gives 6 teams of up to 11 rows. At width
// 64, all 16,384 weights fit in one thread block, which gives 64 teams of one row each.
void Assembler::partition(const Limits& limits, Index rows, InterpreterArgs& args) const {
  constexpr Index kBlocksWithoutProducts = 3;  // for each multiprocessor
  const Index blocks = limits.multiprocessors * (products_.empty() ? kBlocksWithoutProducts : 1);
  // An eighth of shared memory is left for the tables, the results and the temporaries.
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
  args.teams = static_cast<int>(teams);
  args.team_size = static_cast<int>(team_size);
  args.team_rows = static_cast<int>(team_rows);
  args.chunk_rows = std::min(args.team_rows, products_.empty() ? 256 : 32);
  args.tile_rows = 0;
  if (!products_.empty()) args.tile_rows = team_rows > 4 ? 8 : 4;
  if (!products_.empty() && team_rows == 1) args.tile_rows = 1;
}

Index Assembler::lay_out_results(const InterpreterArgs& args) {
  const auto set_own_columns = [&](Columns& columns) {
    columns.own = static_cast<int>(own_columns(columns.width, args.team_size));
  };
  Index largest = 0;
  for (std::size_t phase = 0; phase + 1 < phases_.size(); ++phase) {
    Index size = 0;
    for (int index = phases_[phase].product; index < phases_[phase + 1].product; ++index) {
      PartialProduct& product = products_[index];
      set_own_columns(product.columns);
      product.result = std::exchange(size, size + Index{args.chunk_rows} * product.columns.own);
    }
    for (int index = phases_[phase].statistics; index < phases_[phase + 1].statistics; ++index) {
      statistics_[index].result = std::exchange(size, size + Index{args.chunk_rows} * 2);
    }
    largest = std::max(largest, size);
  }
  for (Instruction& instruction : instructions_) {
    using Kind = Instruction::Kind;
    set_own_columns(instruction.columns);
    if (instruction.kind == Kind::kSum && instruction.sum.count > 0) {
      instruction.sum.first_result = products_[instruction.sum.first_result].result;
    }
    if (instruction.kind == Kind::kNorm || instruction.kind == Kind::kNormGradient) {
      instruction.norm.statistics = statistics_[instruction.norm.statistics].result;
    }
  }
  return largest;
}

UploadBuffer Assembler::finish(const Limits& limits, Index rows, InterpreterArgs& args) {
  end_phase();
  partition(limits, rows, args);
  const Index results = lay_out_results(args);
  const auto write_code = [&] {
    UploadBuffer code;
    code.append(instructions_);
    args.products_at = static_cast<int>(code.append(products_));
    args.statistics_at = static_cast<int>(code.append(statistics_));
    args.phases_at = static_cast<int>(code.append(phases_));
    return code;
  };
  args.phases = static_cast<int>(phases_.size()) - 1;
  args.code_bytes = static_cast<int>(write_code().size());

  BlockMemoryAllocator memory(limits.shared_bytes);
  args.code_on_chip = args.code_bytes <= limits.shared_bytes / 4;
  if (args.code_on_chip) memory.take(args.code_bytes / Index{sizeof(float)});
  args.results = memory.take(results);
  args.temporaries = memory.take(Index{temporaries_} * threads_for(args.tile_rows));
  for (PartialProduct& product : products_) {
    product.weights = memory.take(Index{product.columns.own} * product.depth);
  }
  args.shared_bytes = static_cast<int>(memory.on_chip * sizeof(float));
  args.overflow_size = memory.overflow;
  return write_code();
}

}  // namespace rnnfast::gpu
