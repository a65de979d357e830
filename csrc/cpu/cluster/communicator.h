// The collective operations between the processes (MPI ranks) that each hold some of the points.
// The default is a single process.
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
  // Replaces the values with their sums over all ranks. Every rank must make the same calls and
  // receive the same bits, because control flow depends on the results.
  std::function<void(std::span<double>)> all_reduce = [](std::span<double> /*values*/) {};

  // Returns every rank's values, concatenated in rank order. All ranks must give the same number.
  [[nodiscard]] std::vector<double> all_gather(std::span<const double> own) const {
    std::vector<double> all(size * own.size());
    std::ranges::copy(own, all.begin() + rank * std::ssize(own));
    all_reduce(all);
    return all;
  }
};

}  // namespace rnnfast
