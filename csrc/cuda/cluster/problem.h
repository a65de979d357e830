// K-means and the Gaussian kernel on dense points in GPU memory. All else is in host memory.
#pragma once

#include "base/kmeans.h"
#include "cuda/cluster/kernels.h"

namespace rnnfast::gpu {

template <class T>
class Problem {
 public:
  // Checks all values, and chooses the scale. `poll` is called in long loops, and throws to stop.
  Problem(const Queue& queue, Points<T> points, std::vector<T> centres, std::function<void()> poll);

  void nearest(std::int32_t* labels, double* squared_distances) const;
  // Writes |x - c|, or with `widths`, exp(-|x - c|^2 / (2 width^2)), to GPU memory.
  void pairwise(std::span<const double> widths, T* out) const;
  // Returns the number of steps taken.
  Index lloyd(const LloydSettings& settings, const LloydArrays& arrays, T* moved) const;
  // As the CPU's `choose_seeds`, with other draws. It needs no centres.
  [[nodiscard]] std::vector<Index> choose_seeds(std::span<const double> weights, Index count,
                                                Index trials, std::uint64_t seed) const;

 private:
  void unscale(double* squared_distances) const;

  const Queue& queue_;
  Points<T> points_;
  Points<T> centres_{};
  std::function<void()> poll_;
};

}  // namespace rnnfast::gpu
