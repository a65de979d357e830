// Describes how a gather moves the columns of a row, as runs of evenly spaced columns.
#pragma once

#include <vector>

#include "base/index.h"

namespace rnnfast {

// A value is a vector for each batch row and step. It is identified by its index in Graph::widths.
using Value = int;

// For each k below `count`, column from + k * from_step of the source goes to column
// to + k * to_step of the target. Steps of (1, 1) make a slice, (0, 1) a broadcast and (1, 0) a
// reduction.
struct Run {
  Value source;
  Index from;
  Index from_step;
  Index to;
  Index to_step;
  Index count;

  [[nodiscard]] bool is_slice() const { return count == 1 || (from_step == 1 && to_step == 1); }
  // These return the smallest range that holds the columns read, or written.
  [[nodiscard]] Range source_columns() const;
  [[nodiscard]] Range target_columns() const;
  // Returns the part that writes these columns, with `to` counted from their start. Its count may
  // be zero.
  [[nodiscard]] Run clipped(Range columns) const;
  // Returns the run that takes each column back to where it came from, reading it from `target`.
  [[nodiscard]] Run reversed(Value target) const {
    return {target, to, to_step, from, from_step, count};
  }
  auto operator<=>(const Run&) const = default;
};

// Returns the parts of the runs that write these columns, as `Run::clipped` does.
std::vector<Run> clipped(const std::vector<Run>& runs, Range columns);

// Returns whether the ranges cover the columns from 0 to `width` without overlapping.
bool is_partition(std::vector<Range> ranges, Index width);

// Returns whether the runs write adjacent columns, and exactly one of them writes each column.
bool is_partition(const std::vector<Run>& runs, Index width);

}  // namespace rnnfast
