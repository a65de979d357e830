#include "cuda/rnn/encoder.h"

#include "base/random.h"

namespace rnnfast::gpu {
namespace {

using Kind = Instruction::Kind;

Instruction make_instruction(Kind kind, Index width) {
  return {kind, {static_cast<int>(width), 0}, {}};
}

}  // namespace

Instruction sum_instruction(Index width, View target, View addend) {
  Instruction instruction = make_instruction(Kind::kSum, width);
  instruction.sum = {target, addend, 0, 0};
  return instruction;
}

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
  return {weights_.at(slice) + factor.first * (backward_ ? slice.stride : 1), slice.stride,
          !backward_};
}

// A product's addend is a bias or its own target. Neither depends on a pending GEMM, so the bias
// can be written before them.
void Encoder::add_large_product(const ProductOp& op, CommandList& commands) const {
  const View target = view(op.target);
  const View addend = view(op.addend);
  if (op.factors.empty() || (op.addend && addend.data != target.data)) {
    commands.earlier_instructions().add(sum_instruction(op.target.width, target, addend));
  }
  bool add = op.addend.has_value();
  for (const Factor& factor : op.factors) {
    const View operand = view(factor.operand, factor.first);
    commands.add(Gemm{{operand.data, operand.stride, false},
                      matrix(factor),
                      target.data,
                      target.stride,
                      commands.rows(),
                      op.target.width,
                      factor.depth,
                      add});
    add = true;
  }
}

void Encoder::add(const ProductOp& op, Assembler& to) const {
  Instruction sum = sum_instruction(op.target.width, view(op.target), view(op.addend));
  sum.sum.first_result = to.products();
  sum.sum.count = static_cast<int>(op.factors.size());
  for (const Factor& factor : op.factors) {
    const auto [data, stride, transposed] = matrix(factor);
    to.add(PartialProduct{view(factor.operand, factor.first), sum.columns,
                          static_cast<int>(factor.depth), data, transposed ? stride : 1,
                          transposed ? 1 : stride});
  }
  to.add(sum);
}

Instruction Encoder::stage_instruction(const StageOp& op) const {
  Instruction instruction = make_instruction(Kind::kStage, op.output.width);
  StageCode& stage = instruction.stage;
  stage.maths = op.maths;
  stage.output = view(op.output);
  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    stage.inputs[index] = view(op.inputs[index]);
  }
  return instruction;
}

void Encoder::add(const StageOp& op, Assembler& to) const { to.add(stage_instruction(op)); }

void Encoder::add(const StageGradientOp& op, Assembler& to) const {
  Instruction instruction = stage_instruction(op.stage);
  instruction.kind = Kind::kStageGradient;
  StageCode& stage = instruction.stage;
  stage.d_output = view(op.d_output);
  for (std::size_t index = 0; index < op.d_inputs.size(); ++index) {
    const auto& d_input = op.d_inputs[index];
    if (d_input) stage.d_inputs[index] = view(d_input->buffer);
    if (d_input && d_input->add) stage.add |= 1U << index;
  }
  to.add(instruction);
}

void Encoder::add(const NormOp& op, Assembler& to, const NormGradientOp* gradient) const {
  Statistics statistics{.backward = gradient != nullptr, .scale = view(op.scale)};
  for (const auto& [input, normalised, gain, addend, output] : op.parts) {
    const int index = statistics.part_count++;
    Instruction instruction = make_instruction(Kind::kNorm, output.width);
    instruction.norm = {view(input),  view(normalised), view(gain),      view(addend),
                        view(output), statistics.scale, to.statistics(), false};
    NormCode& norm = instruction.norm;
    if (gradient != nullptr) {
      instruction.kind = Kind::kNormGradient;
      norm.output = view(gradient->d_outputs[index]);
      norm.input = view(gradient->d_inputs[index].buffer);
      norm.add = gradient->d_inputs[index].add;
    }
    statistics.parts[index] = {gradient != nullptr ? norm.output : norm.input, norm.normalised,
                               norm.gain, instruction.columns.width};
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
