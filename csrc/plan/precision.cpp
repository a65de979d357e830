#include "plan/precision.h"

#include <algorithm>
#include <stdexcept>

namespace rnnfast {
namespace {

// Gives each int8 operand its own op, because integer sums with different scales cannot share an
// accumulator. It also undoes the split by depth, which exact sums do not need.
std::vector<Op> one_operand_each(const std::vector<Op>& ops) {
  std::vector<Op> result;
  for (const Op& op : ops) {
    const auto* product = std::get_if<ProductOp>(&op);
    if (product == nullptr) {
      result.push_back(op);
      continue;
    }
    std::optional<Buffer> addend = product->addend;
    for (const auto& [operand, matrix, first, depth] : product->factors) {
      if (first > 0) continue;
      result.emplace_back(ProductOp{product->target,
                                    addend,
                                    product->columns,
                                    {{operand, matrix, 0, operand.width}},
                                    product->is_lookup});
      addend = product->target;
    }
  }
  return result;
}

// Points a phase's products at low-precision copies of their operands. Returns the elements that
// the copies take for each row.
Index narrow_operands(Phase& phase, Index lanes) {
  Index end = 0;
  const auto copy_of = [&](const Buffer& operand) {
    for (const auto& [from, to] : phase.narrowed) {
      if (from == operand) return to;
    }
    // A row has one extra cache line for int8's header, and an odd number of lines, so that rows
    // map to different cache sets.
    const Index stride = ((ceil_div(operand.width, lanes) + 1) | 1) * lanes;
    const Buffer copy{Area::kNarrow, Rows::kStep, operand.width, stride, {.per_block_row = end}};
    end += stride;
    return phase.narrowed.emplace_back(operand, copy).second;
  };
  for (Op& op : phase.ops) {
    if (auto* product = std::get_if<ProductOp>(&op)) {
      for (Factor& factor : product->factors) factor.operand = copy_of(factor.operand);
    }
  }
  return end;
}

}  // namespace

Precision precision_named(const std::string& name, Index lanes) {
  if (name.empty()) return Precision::kFull;
  if (name != "bfloat16" && name != "int8") {
    throw std::invalid_argument("unknown precision '" + name + "'");
  }
  if (lanes * sizeof(float) != kLineBytes) {
    throw std::invalid_argument("precision " + name + " needs dtype float32");
  }
  return name == "int8" ? Precision::kInt8 : Precision::kBfloat16;
}

void require_int8_widths(const Catalogue& catalogue) {
  for (const Slice& matrix : catalogue.matrices) {
    if (catalogue.precision == Precision::kInt8 && matrix.columns > kMaxInt8Depth) {
      throw std::invalid_argument("precision int8 takes widths up to " +
                                  std::to_string(kMaxInt8Depth) + ", got " +
                                  std::to_string(matrix.columns));
    }
  }
}

void narrow_products(Program& program, Precision precision, Index lanes) {
  if (precision == Precision::kFull) return;
  for (Phases* phases : {&program.forward.hoisted, &program.forward.step, &program.backward.step,
                         &program.backward.hoisted}) {
    for (Phase& phase : *phases) {
      if (precision == Precision::kInt8) phase.ops = one_operand_each(phase.ops);
      program.narrow.per_block_row =
          std::max(program.narrow.per_block_row, narrow_operands(phase, lanes));
    }
  }
}

}  // namespace rnnfast
