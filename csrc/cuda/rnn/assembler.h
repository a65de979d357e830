// Collects a routine's tables, then splits its work between blocks and lays out their memory.
#pragma once

#include "cuda/kernels/interpreter.h"
#include "cuda/rnn/upload_buffer.h"

namespace rnnfast::gpu {

class Assembler {
 public:
  [[nodiscard]] bool empty() const { return instructions_.empty(); }

  // What follows may read any column of what came before.
  void end_phase();

  // The caller leaves out all that depends on the split: own columns, spots and results.
  void add(const Instruction& instruction) { instructions_.push_back(instruction); }

  void add(const PartialProduct& product) { products_.push_back(product); }
  void add(const Statistics& statistics) { statistics_.push_back(statistics); }
  // What the next one added will be numbered. Instructions give this for their result.
  [[nodiscard]] Index products() const { return std::ssize(products_); }
  [[nodiscard]] Index statistics() const { return std::ssize(statistics_); }

  // Fills in all but the routine's pointers and steps, and returns its code.
  UploadBuffer finish(const Limits& limits, Index rows, InterpreterArgs& args);

 private:
  [[nodiscard]] Index weights_for(Index team_size) const;
  void partition(const Limits& limits, Index rows, InterpreterArgs& args) const;
  // Returns the size of the largest phase's results.
  Index lay_out_results(const InterpreterArgs& args);

  std::vector<Instruction> instructions_;
  std::vector<PartialProduct> products_;
  std::vector<Statistics> statistics_;
  std::vector<PhaseStart> phases_{{0, 0, 0}};
};

}  // namespace rnnfast::gpu
