// The processes that each hold a part of the points.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "base/index.h"

namespace rnnfast {

struct Communicator {
  Index rank = 0;
  Index size = 1;
  // Replaces the values with their sums over the shards. All must make the same calls, and get the
  // same bits, as they branch on them.
  std::function<void(std::span<double>)> all_reduce = [](std::span<double> /*values*/) {};

  // Every shard's values, end to end. Each must give as many.
  [[nodiscard]] std::vector<double> all_gather(std::span<const double> own) const {
    std::vector<double> all(size * own.size());
    std::ranges::copy(own, all.begin() + rank * std::ssize(own));
    all_reduce(all);
    return all;
  }
};

}  // namespace rnnfast
