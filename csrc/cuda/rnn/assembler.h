// Collects the instructions of one interpreter launch, then partitions the work between thread
// blocks and lays out their block memory.
#pragma once

#include <algorithm>

#include "cuda/kernels/interpreter.h"
#include "cuda/rnn/upload_buffer.h"

namespace rnnfast::gpu {

class Assembler {
 public:
  [[nodiscard]] bool empty() const { return instructions_.empty(); }

  // Inserts a barrier, so that later instructions may read any column of earlier results.
  void end_phase();

  // The caller leaves unset the fields that depend on the partition: `Columns::own`, and the
  // offsets of weights and results. `finish` fills them in.
  void add(const Instruction& instruction) { instructions_.push_back(instruction); }

  void reserve_temporaries(int count) { temporaries_ = std::max(temporaries_, count); }

  void add(const PartialProduct& product) { products_.push_back(product); }
  void add(const Statistics& statistics) { statistics_.push_back(statistics); }
  // These return the index that the next product or statistics entry will get. An instruction
  // refers to its result by that index, until `finish` replaces it with an offset.
  [[nodiscard]] Index products() const { return std::ssize(products_); }
  [[nodiscard]] Index statistics() const { return std::ssize(statistics_); }

  // Fills in `args`, except for its pointers and steps, and returns the tables to upload.
  UploadBuffer finish(const Limits& limits, Index rows, InterpreterArgs& args);

 private:
  [[nodiscard]] Index weights_for(Index team_size) const;
  void partition(const Limits& limits, Index rows, InterpreterArgs& args) const;
  // Assigns the results' offsets, and returns the floats that the largest phase needs.
  Index lay_out_results(const InterpreterArgs& args);

  std::vector<Instruction> instructions_;
  std::vector<PartialProduct> products_;
  std::vector<Statistics> statistics_;
  std::vector<PhaseStart> phases_{{0, 0, 0}};
  int temporaries_ = 0;  // the most that any stage needs
};

}  // namespace rnnfast::gpu
