#include "graph/runs.h"

#include <algorithm>
#include <cstdlib>

namespace rnnfast {
namespace {

Range span_of(Index first, Index step, Index count) {
  const Index last = first + (count - 1) * step;
  return {std::min(first, last), std::max(first, last) + 1};
}

}  // namespace

Range Run::source_columns() const { return span_of(from, from_step, count); }
Range Run::target_columns() const { return span_of(to, to_step, count); }

Run Run::clipped(Range columns) const {
  // These are the distances, in the run's direction, to where it enters and leaves the columns.
  const Index entry = to_step < 0 ? to - columns.end + 1 : columns.begin - to;
  const Index exit = entry + columns.size();
  Range kept{0, entry <= 0 && exit > 0 ? count : 0};
  if (const Index step = std::abs(to_step); step > 0) {
    kept =
        Range{ceil_div(std::max<Index>(entry, 0), step), ceil_div(std::max<Index>(exit, 0), step)}
            .within({0, count});
  }
  return {source,    from + kept.begin * from_step,
          from_step, to + kept.begin * to_step - columns.begin,
          to_step,   kept.size()};
}

std::vector<Run> clipped(const std::vector<Run>& runs, Range columns) {
  std::vector<Run> parts;
  for (const Run& run : runs) {
    if (const Run part = run.clipped(columns); part.count > 0) parts.push_back(part);
  }
  return parts;
}

bool is_partition(std::vector<Range> ranges, Index width) {
  std::ranges::sort(ranges);
  Index end = 0;
  for (const Range range : ranges) {
    if (range.begin != end) return false;
    end = range.end;
  }
  return end == width;
}

bool is_partition(const std::vector<Run>& runs, Index width) {
  std::vector<Range> ranges;
  for (const Run& run : runs) {
    if (run.count > 1 && std::abs(run.to_step) > 1) return false;
    ranges.push_back(run.target_columns());
  }
  return is_partition(std::move(ranges), width);
}

}  // namespace rnnfast
