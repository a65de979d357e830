#include "plan/shard.h"

#include <algorithm>

namespace rnnfast {

void sort_by_length(Index steps, Index rows, std::span<const Index> lengths,
                    std::vector<StepRow>& ends) {
  ends.resize(rows);
  for (Index row = 0; row < rows; ++row) ends[row] = {lengths.empty() ? steps : lengths[row], row};
  if (!lengths.empty()) std::ranges::stable_sort(ends, std::greater<>(), &StepRow::step);
}

void Shard::assign(std::span<const StepRow> ends, Index stride, Index max_block_rows) {
  ends_.clear();
  for (Index index = 0; index < std::ssize(ends); index += stride) ends_.push_back(ends[index]);
  const Index longest = ends_.empty() ? 0 : length(0);
  rows_before_.resize(longest + 1);
  for (Index step = 0, rows = batch(); step < longest; ++step) {
    while (length(rows - 1) <= step) --rows;
    rows_before_[step + 1] = rows_before_[step] + rows;
  }

  // The time blocks hold whole steps, and are as equal in rows as that allows.
  const Index total = rows_before_.back();
  const Index wanted = total == 0 ? 0 : ceil_div(total, ceil_div(total, max_block_rows));
  block_starts_.assign(1, 0);
  block_rows_ = 0;
  for (Index step = 1; step <= longest; ++step) {
    const Index rows = rows_before(step) - rows_before(block_starts_.back());
    if (rows < wanted && step < longest) continue;
    block_starts_.push_back(step);
    block_rows_ = std::max(block_rows_, rows);
  }
}

void Shard::reserve(Index steps, Index rows) {
  // The vectors are filled, so that their pages are mapped too.
  ends_.resize(rows);
  rows_before_.resize(steps + 1);
  block_starts_.resize(steps + 1);
}

void Shard::locate(Index block, bool reverse, StepRow* positions) const {
  for (Index step = steps(block).begin; step < steps(block).end; ++step) {
    const Index rows = active(step);
    for (Index index = 0; index < rows; ++index) {
      *positions++ = {reverse ? length(index) - 1 - step : step, row(index)};
    }
  }
}

}  // namespace rnnfast
