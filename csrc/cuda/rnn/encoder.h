// Turns a program's ops into instructions, with the addresses of one block of steps.
#pragma once

#include "cuda/rnn/command_list.h"

namespace rnnfast::gpu {

// A stack's parameters in GPU memory, end to end; or their gradients.
class Parameters {
 public:
  Parameters(const Catalogue& catalogue, float* data)
      : catalogue(catalogue), data_(data), starts_(parameter_starts(catalogue)) {}

  [[nodiscard]] float* at(const Slice& slice) const {
    return data_ + starts_[slice.parameter] + slice.start;
  }

  const Catalogue& catalogue;

 private:
  float* data_;
  std::vector<Index> starts_;
};

Instruction sum_instruction(Index width, View target, View addend);
Instruction move_instruction(Index width, const MoveCode& move);

class Encoder {
 public:
  Encoder(const Parameters& weights, const Batch& batch, Index block_rows, bool backward)
      : weights_(weights), batch_(batch), block_rows_(block_rows), backward_(backward) {}

  [[nodiscard]] View view(const Buffer& buffer, Index offset = 0) const;
  [[nodiscard]] View view(const std::optional<Buffer>& buffer) const;

  // For all of a block's rows at once, with cuBLAS's products.
  void add_hoisted(const Phases& phases, CommandList& commands) const;
  // For each step in turn, with the kernel's own products.
  void add_steps(const Phases& phases, CommandList& commands) const;

  std::array<float*, 3> areas{};  // by Area

 private:
  // Element (k, column) is what the operand's k-th value adds to the target's column.
  [[nodiscard]] GemmOperand matrix(const Factor& factor) const;
  [[nodiscard]] Instruction stage_instruction(const StageOp& op) const;
  void add_large_product(const ProductOp& op, CommandList& commands) const;

  void add(const ProductOp& op, Assembler& to) const;
  void add(const StageOp& op, Assembler& to) const;
  void add(const StageGradientOp& op, Assembler& to) const;
  void add(const NormOp& op, Assembler& to, const NormGradientOp* gradient = nullptr) const;
  void add(const NormGradientOp& op, Assembler& to) const { add(op.norm, to, &op); }
  void add(const MaskOp& op, Assembler& to) const;

  const Parameters& weights_;
  const Batch& batch_;
  Index block_rows_;
  bool backward_;
};

}  // namespace rnnfast::gpu
