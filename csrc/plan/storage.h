// Decides where each value of a Graph lives, and which ones can be computed ahead of the steps.
#pragma once

#include "plan/program.h"

namespace rnnfast {

class Storage {
 public:
  Storage(const Graph& graph, const std::vector<Index>& vector_starts, Index lanes, bool record);

  [[nodiscard]] const Buffer& of(Value value) const { return buffers_[value]; }
  [[nodiscard]] std::vector<Buffer> of(const std::vector<Value>& values) const;
  // Whether the value is the same whatever the state.
  [[nodiscard]] bool hoisted(Value value) const { return hoisted_[value]; }
  // Whether a product of a hoisted operand feeds the value.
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
