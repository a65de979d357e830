#include "cuda/rnn/encoder.h"

#include <utility>

#include "base/random.h"

namespace rnnfast::gpu {
namespace {

using Kind = Instruction::Kind;

Instruction make_instruction(Kind kind, Index width) {
  return {kind, {static_cast<int>(width), 0}, {}};
}

}  // namespace

Instruction move_instruction(Index width, const MoveCode& move) {
  Instruction instruction = make_instruction(Kind::kMove, width);
  instruction.move = move;
  return instruction;
}

View Encoder::view(const Buffer& buffer, Index offset) const {
  return {areas[static_cast<int>(buffer.area)] + buffer.start.at(block_rows_, batch_.rows) + offset,
          static_cast<int>(buffer.stride), buffer.rows};
}

View Encoder::view(const std::optional<Buffer>& buffer) const {
  return buffer ? view(*buffer) : View{};
}

void Encoder::add_hoisted(const Phases& phases, CommandList& commands) const {
  const auto visitor = Match{[&](const ProductOp& op) { add_large_product(op, commands); },
                             [&](const auto& op) { add(op, commands.instructions()); }};
  for (const Phase& phase : phases) {
    commands.end_phase();
    for (const Op& op : phase.ops) std::visit(visitor, op);
  }
}

void Encoder::add_steps(const Phases& phases, CommandList& commands) const {
  Assembler assembler;
  for (const Phase& phase : phases) {
    for (const Op& op : phase.ops)
      std::visit([&](const auto& typed) { add(typed, assembler); }, op);
    assembler.end_phase();
  }
  commands.add_steps(assembler, backward_);
}

GemmOperand Encoder::matrix(const Factor& factor) const {
  const Slice& slice = weights_.catalogue.matrices[factor.matrix];
  const Index depth_stride = backward_ ? slice.row_stride() : slice.column_stride();
  return {weights_.at(slice) + factor.first * depth_stride, slice.stride,
          backward_ == slice.transposed};
}

// The instruction adds no partial products yet, so it copies the addend.
Instruction Encoder::sum_instruction(const ProductOp& op) const {
  Instruction instruction = make_instruction(Kind::kSum, op.target.width);
  instruction.sum = {view(op.target),
                     view(op.addend),
                     0,
                     0,
                     static_cast<int>(op.columns.begin),
                     static_cast<int>(op.columns.end)};
  return instruction;
}

void Encoder::add_large_product(const ProductOp& op, CommandList& commands) const {
  if (op.addend && op.addend != op.target) {
    // A bias does not depend on a pending GEMM, so it can be written before them.
    const bool is_bias = op.addend->area == Area::kVectors;
    (is_bias ? commands.earlier_instructions() : commands.instructions()).add(sum_instruction(op));
  }
  const View target = view(op.target, op.columns.begin);
  bool add = op.addend.has_value();
  for (const Factor& factor : op.factors) {
    const View operand = view(factor.operand, factor.first);
    commands.add(Gemm{{operand.data, operand.stride, false},
                      matrix(factor),
                      target.data,
                      target.stride,
                      commands.rows(),
                      op.columns.size(),
                      factor.depth,
                      add});
    add = true;
  }
}

void Encoder::add(const ProductOp& op, Assembler& to) const {
  Instruction sum = sum_instruction(op);
  sum.sum.first_result = to.products();
  sum.sum.count = static_cast<int>(op.factors.size());
  for (const Factor& factor : op.factors) {
    const auto [data, stride, transposed] = matrix(factor);
    to.add(PartialProduct{view(factor.operand, factor.first), sum.columns, sum.sum.begin,
                          sum.sum.end, static_cast<int>(factor.depth), data,
                          transposed ? stride : 1, transposed ? 1 : stride});
  }
  to.add(sum);
}

StageRegister Encoder::stage_register(const StageOp& op, Index number) const {
  StageRegister result{};
  const Index constant = number - std::ssize(op.buffers);
  if (constant < 0) {
    const View buffer = view(op.buffers[number]);
    result.kind = StageRegister::Kind::kBuffer;
    result.data = buffer.data;
    result.stride = buffer.stride;
    result.rows = buffer.rows;
  } else if (constant < std::ssize(op.constants)) {
    result.constant = static_cast<float>(op.constants[constant]);
  } else {
    result.kind = StageRegister::Kind::kTemporary;
    result.temporary = static_cast<int>(constant - std::ssize(op.constants));
  }
  return result;
}

void Encoder::add(const StageOp& op, Assembler& to) const {
  to.reserve_temporaries(op.temporaries);
  auto length = static_cast<int>(op.instructions.size());
  for (const auto& [opcode, result, operands] : op.instructions) {
    Instruction instruction = make_instruction(Kind::kStage, op.width);
    instruction.stage = {{}, stage_register(op, result), opcode, std::exchange(length, 0)};
    for (int index = 0; index < info(opcode).operands; ++index) {
      instruction.stage.operands.at(index) = stage_register(op, operands.at(index));
    }
    to.add(instruction);
  }
}

void Encoder::add(const GatherOp& op, Assembler& to) const {
  for (const auto& [source, run] : op.runs) {
    Instruction instruction = make_instruction(Kind::kGather, op.target.width);
    instruction.gather = {view(op.target), view(source), run, op.combine};
    to.add(instruction);
  }
}

void Encoder::add(const NormOp& op, Assembler& to) const {
  Statistics statistics{.backward = op.is_gradient, .scale = view(op.scale)};
  for (const auto& [input, normalised, gain, addend, output] : op.parts) {
    Instruction instruction =
        make_instruction(op.is_gradient ? Kind::kNormGradient : Kind::kNorm, output.width);
    instruction.norm = {view(input),  view(normalised), view(gain),     view(addend),
                        view(output), statistics.scale, to.statistics()};
    statistics.parts[statistics.part_count++] = {view(op.is_gradient ? output : input),
                                                 view(normalised), view(gain),
                                                 instruction.columns.width};
    to.add(instruction);
  }
  to.add(statistics);
}

void Encoder::add(const MaskOp& op, Assembler& to) const {
  const Mask& mask = op.mask;
  Instruction instruction = make_instruction(Kind::kMask, op.target.width);
  instruction.mask = {view(op.target),
                      fold_in(batch_.seed, mask.stream),
                      batch_.first_step,
                      static_cast<std::uint32_t>(mask.first_unit),
                      drop_threshold(mask.rate),
                      static_cast<float>(mask.kept),
                      mask.kind};
  to.add(instruction);
}

}  // namespace rnnfast::gpu
