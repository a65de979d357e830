// A sweep's launches, written down first so that all their tables go to the GPU together.
#pragma once

#include <optional>

#include "cuda/blas.h"
#include "cuda/kernels/parameters.h"
#include "cuda/rnn/assembler.h"

namespace rnnfast::gpu {

// A block of steps. The tables are given by their offsets.
struct BlockRows {
  Index rows = 1;
  Index steps = 1;
  Index batch = 1;
  Index row_infos = 0;
  Index rows_before = 0;
};

// Instructions and products that follow each other share a launch. It runs the instructions first.
class CommandList {
 public:
  explicit CommandList(const Queue& queue) : queue_(queue) {}

  template <class T>
  Index add_table(const std::vector<T>& values) {
    return table_.append(values);
  }

  // What follows works on all the rows of this block at once.
  void select(const BlockRows& block);
  [[nodiscard]] Index rows() const { return block_.rows; }
  // For instructions that come after all that has been added.
  Assembler& instructions();
  // For one that may run before the products that were just added.
  Assembler& earlier_instructions() { return instructions_; }
  void add(const Gemm& product) { products_.push_back(product); }
  void end_phase() { instructions().end_phase(); }

  // Runs the routine on each step of the block in turn.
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
