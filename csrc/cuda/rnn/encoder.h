// Encodes a program's ops as interpreter instructions and cuBLAS calls, with the addresses of one
// time block.
#pragma once

#include "cuda/rnn/command_list.h"

namespace rnnfast::gpu {

// A view of a stack's parameters, or of their gradients, concatenated in GPU memory.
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

Instruction move_instruction(Index width, const MoveCode& move);

class Encoder {
 public:
  Encoder(const Parameters& weights, const Batch& batch, Index block_rows, bool backward)
      : weights_(weights), batch_(batch), block_rows_(block_rows), backward_(backward) {}

  [[nodiscard]] View view(const Buffer& buffer, Index offset = 0) const;
  [[nodiscard]] View view(const std::optional<Buffer>& buffer) const;

  // Adds phases that run on all the rows of the time block at once, with GEMMs by cuBLAS.
  void add_hoisted(const Phases& phases, CommandList& commands) const;
  // Adds phases that run on each step in turn, with GEMMs inside the interpreter kernel.
  void add_steps(const Phases& phases, CommandList& commands) const;

  std::array<float*, 3> areas{};  // base addresses, indexed by Area

 private:
  // Returns a factor's weights as the right operand of a GEMM, which is (depth, target columns).
  [[nodiscard]] GemmOperand matrix(const Factor& factor) const;
  [[nodiscard]] Instruction sum_instruction(const ProductOp& op) const;
  [[nodiscard]] StageRegister stage_register(const StageOp& op, Index number) const;
  void add_large_product(const ProductOp& op, CommandList& commands) const;

  void add(const ProductOp& op, Assembler& to) const;
  void add(const StageOp& op, Assembler& to) const;
  void add(const GatherOp& op, Assembler& to) const;
  void add(const NormOp& op, Assembler& to) const;
  void add(const MaskOp& op, Assembler& to) const;

  const Parameters& weights_;
  const Batch& batch_;
  Index block_rows_;
  bool backward_;
};

}  // namespace rnnfast::gpu
