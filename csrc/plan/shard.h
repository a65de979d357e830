// The order in which a driver takes a call's rows and steps.
#pragma once

#include "plan/call.h"

namespace rnnfast {

// Lists each batch row and its length, longest first. `lengths` is empty if all have all the steps.
void sort_by_length(Index steps, Index rows, std::span<const Index> lengths,
                    std::vector<StepRow>& ends);

// Batch rows that go through the whole stack without waiting for any others. They are sorted
// longest first, so that each step's active rows come first and padding is never computed.
class Shard {
 public:
  // Takes every `stride`th entry of what `list_ends` gave.
  void assign(std::span<const StepRow> ends, Index stride, Index max_block_rows);

  [[nodiscard]] Index batch() const { return static_cast<Index>(ends_.size()); }
  [[nodiscard]] Index row(Index index) const { return ends_[index].row; }
  [[nodiscard]] Index length(Index index) const { return ends_[index].step; }

  [[nodiscard]] Index blocks() const { return static_cast<Index>(block_starts_.size()) - 1; }
  [[nodiscard]] Index block_rows() const { return block_rows_; }
  [[nodiscard]] Range steps(Index block) const {
    return {block_starts_[block], block_starts_[block + 1]};
  }
  // Active rows in the steps before this one.
  [[nodiscard]] Index rows_before(Index step) const { return rows_before_[step]; }
  [[nodiscard]] Index active(Index step) const { return rows_before(step + 1) - rows_before(step); }

  // Lists where the block's rows lie. A reversed pass starts each row at its own last step.
  void locate(Index block, bool reverse, StepRow* positions) const;

 private:
  std::vector<StepRow> ends_;
  std::vector<Index> rows_before_;
  std::vector<Index> block_starts_;
  Index block_rows_ = 0;
};

}  // namespace rnnfast
