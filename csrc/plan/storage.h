// Decides which values of a Graph are hoisted out of the recurrence, and gives each value a buffer.
//
// A value is hoisted if it does not depend on the state. It needs a row for each row of the time
// block (Rows::kBlock) if it is hoisted, if a hoisted product adds to it, if it is a state or an
// output, or if BPTT reads it. Any other value has one row for each batch row, which every step
// reuses (Rows::kStep). What BPTT reads is in Area::kSaved. The rest is in Area::kScratch, which
// every time block and pass reuses.
//
// Example: a float32 GRU with 256 inputs and units, whose rows are padded to 272 floats. In
// inference, x, h and the gates r, z and n are kBlock: 5 × 272 = 1,360 floats for each block row.
// U_n h and its product with r are kStep; with the incoming h, that is 3 × 272 = 816 floats for
// each batch row. Training moves those five and U_n h to Area::kSaved: 1,632 floats for each step
// of each sequence.
#pragma once

#include "plan/program.h"

namespace rnnfast {

class Storage {
 public:
  Storage(const Graph& graph, const std::vector<Index>& vector_starts, Index lanes, bool record);

  [[nodiscard]] const Buffer& of(Value value) const { return buffers_[value]; }
  [[nodiscard]] std::vector<Buffer> of(const std::vector<Value>& values) const;
  // Returns whether the value is independent of the state.
  [[nodiscard]] bool hoisted(Value value) const { return hoisted_[value]; }
  // Returns whether any part of the sum is computed ahead of the recurrence.
  [[nodiscard]] bool starts_hoisted(const SumNode& sum) const;

  Buffer allocate(Area area, Rows rows, Index width);
  [[nodiscard]] Extent size(Area area) const { return area == Area::kSaved ? saved_ : scratch_; }

 private:
  void find_hoisted(const Graph& graph);
  [[nodiscard]] std::vector<bool> find_block_values(const Graph& graph) const;

  Index lanes_;
  std::vector<bool> hoisted_;
  std::vector<Buffer> buffers_;
  Extent scratch_;
  Extent saved_;
};

}  // namespace rnnfast
