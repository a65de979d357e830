// The processes that each hold a part of the points.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "base/index.h"

namespace rnnfast {

struct Shards {
  Index index = 0;
  Index count = 1;
  // Replaces the values with their sums over the shards. All must make the same calls, and get the
  // same bits, as they branch on them.
  std::function<void(std::span<double>)> sum = [](std::span<double> /*values*/) {};

  // Every shard's values, end to end. Each must give as many.
  [[nodiscard]] std::vector<double> gather(std::span<const double> own) const {
    std::vector<double> all(count * own.size());
    std::ranges::copy(own, all.begin() + index * std::ssize(own));
    sum(all);
    return all;
  }
};

}  // namespace rnnfast
