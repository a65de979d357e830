// Records a sweep's launches before running any, so that all their tables are uploaded together.
#pragma once

#include <optional>

#include "cuda/blas.h"
#include "cuda/kernels/parameters.h"
#include "cuda/rnn/assembler.h"

namespace rnnfast::gpu {

// Describes a time block. `row_infos` and `rows_before` are byte offsets into the uploaded tables.
struct BlockRows {
  Index rows = 1;
  Index steps = 1;
  Index batch = 1;
  Index row_infos = 0;
  Index rows_before = 0;
};

// Consecutive instructions are batched into one interpreter launch, and consecutive GEMMs into one
// call of `gemm`. When both are pending, the instructions run first.
class CommandList {
 public:
  explicit CommandList(const Queue& queue) : queue_(queue) {}

  template <class T>
  Index add_table(const std::vector<T>& values) {
    return table_.append(values);
  }

  // Selects the time block whose rows the following commands work on.
  void select(const BlockRows& block);
  [[nodiscard]] Index rows() const { return block_.rows; }
  // Returns the assembler for instructions that must run after everything added so far.
  Assembler& instructions();
  // Returns the assembler for an instruction that may run before the pending GEMMs.
  Assembler& earlier_instructions() { return instructions_; }
  void add(const Gemm& product) { products_.push_back(product); }
  void end_phase() { instructions().end_phase(); }

  // Adds one launch that runs the assembled phases on each step of the time block in turn.
  void add_steps(Assembler& assembler, bool backward);
  void add(const std::vector<ColumnSum>& sums);

  void run();

 private:
  void flush();
  void add_interpreter_launch(Assembler& assembler, std::optional<bool> steps_go_backward);

  const Queue& queue_;
  UploadBuffer table_;
  BlockRows block_;
  Assembler instructions_;
  std::vector<Gemm> products_;
  Index overflow_size_ = 0;
  std::vector<std::function<void(std::byte* table, float* overflow)>> launches_;
};

}  // namespace rnnfast::gpu
