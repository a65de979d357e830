// Orders a call's rows by length and cuts its steps into time blocks, for either device.
#pragma once

#include "plan/call.h"

namespace rnnfast {

// Fills `ends` with (length, row) for each batch row, longest first. `lengths` is empty if every
// row has all the steps.
void sort_by_length(Index steps, Index rows, std::span<const Index> lengths,
                    std::vector<StepRow>& ends);

// A set of batch rows that goes through the whole stack independently of the others. The rows are
// sorted longest first, so each step's active rows are a prefix, and padding is never computed.
// Lengths 3, 2 and 1 make six rows in all, and `rows_before` is 0, 3, 5, 6.
class Shard {
 public:
  // Takes every `stride`th entry of the result of `sort_by_length`.
  void assign(std::span<const StepRow> ends, Index stride, Index max_block_rows);
  // Makes room, so that `assign` allocates nothing for up to this many steps and rows.
  void reserve(Index steps, Index rows);

  [[nodiscard]] Index batch() const { return static_cast<Index>(ends_.size()); }
  [[nodiscard]] Index row(Index index) const { return ends_[index].row; }
  [[nodiscard]] Index length(Index index) const { return ends_[index].step; }

  [[nodiscard]] Index blocks() const { return static_cast<Index>(block_starts_.size()) - 1; }
  [[nodiscard]] Index block_rows() const { return block_rows_; }
  [[nodiscard]] Range steps(Index block) const {
    return {block_starts_[block], block_starts_[block + 1]};
  }
  // Returns the total of the active rows in all earlier steps.
  [[nodiscard]] Index rows_before(Index step) const { return rows_before_[step]; }
  [[nodiscard]] Index active(Index step) const { return rows_before(step + 1) - rows_before(step); }

  // Writes the step and batch row of each row of a time block to `positions`, which must have room
  // for `block_rows()`. A reversed pass starts each sequence at its own last step.
  void locate(Index block, bool reverse, StepRow* positions) const;

 private:
  std::vector<StepRow> ends_;
  std::vector<Index> rows_before_;
  std::vector<Index> block_starts_;
  Index block_rows_ = 0;
};

}  // namespace rnnfast
