// How a call's work is cut up: batch rows into shards, time into blocks, columns between threads.
#pragma once

#include <algorithm>
#include <span>

#include "cpu/kernels.h"
#include "plan/stack.h"

namespace rnnfast {

struct Range {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] Index size() const { return end - begin; }
};

// Part `part` of `parts` of a row, cut between strips. Finer cuts nest inside coarser ones.
template <class T>
Range share(Index width, Index part, Index parts) {
  if (parts == 1) return {0, width};
  const Index strips = ceil_div(width, kStrip<T>);
  const Index begin = strips * part / parts * kStrip<T>;
  return {begin, std::max(begin, std::min(width, strips * (part + 1) / parts * kStrip<T>))};
}

// Batch rows that go through the whole stack without waiting for any others. They are sorted
// longest first, so that each step's active rows come first and padding is never computed.
class Shard {
 public:
  // Takes every `stride`th entry. Each is a batch row and its length, longest first.
  void assign(std::span<const Position> ends, Index stride, Index most_block_rows);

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
  void locate(Index block, bool reverse, Position* positions) const;

 private:
  std::vector<Position> ends_;
  std::vector<Index> rows_before_;
  std::vector<Index> block_starts_;
  Index block_rows_ = 0;
};

// Assigning again reuses the memory, so that a stream's steps allocate none.
class Schedule {
 public:
  // `lengths` is empty when every row has all the steps. With `record`, the result does not depend
  // on the thread count, because the shards and blocks fix the order of the weight gradients' sums.
  void assign(const Plan& plan, Index element_bytes, Index steps, Index batch,
              std::span<const Index> lengths, bool record);

  [[nodiscard]] std::span<const Shard> shards() const { return std::span(shards_).first(count_); }
  // Threads that can share one shard's columns with profit.
  [[nodiscard]] int most_team_size() const { return most_team_size_; }
  // Multiply-adds, forward.
  [[nodiscard]] Index work() const { return work_; }

 private:
  std::vector<Position> ends_;
  std::vector<Shard> shards_;
  Index count_ = 0;
  int most_team_size_ = 1;
  Index work_ = 0;
};

}  // namespace rnnfast
