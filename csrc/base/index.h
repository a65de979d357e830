// The integer type of every size and index, and small helpers on it.
#pragma once

#include <compare>
#include <cstdint>

namespace rnnfast {

// rnnfast/spec.h repeats this alias, so that the public headers need no private one.
using Index = std::int64_t;

// The size of a cache line, to which rows and buffers are aligned.
constexpr Index kLineBytes = 64;

constexpr Index ceil_div(Index value, Index unit) { return (value + unit - 1) / unit; }
constexpr Index round_up(Index value, Index unit) { return ceil_div(value, unit) * unit; }

// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] Index size() const { return end - begin; }
  [[nodiscard]] Range shifted(Index offset) const { return {begin + offset, end + offset}; }
  // The result's size is zero if the two do not meet.
  [[nodiscard]] Range within(Range other) const {
    const Index first = begin > other.begin ? begin : other.begin;
    const Index last = end < other.end ? end : other.end;
    return {first, last > first ? last : first};
  }
  auto operator<=>(const Range&) const = default;
};

}  // namespace rnnfast
