// The host's interface to K-means and the Gaussian kernel on the GPU. The points are dense and in
// GPU memory; other arrays are in host memory unless stated.
#pragma once

#include "base/kmeans.h"
#include "cuda/cluster/kernels.h"

namespace rnnfast::gpu {

template <class T>
class Problem {
 public:
  // Checks all values, and chooses the scale. `queue` and the points must outlive this object.
  // `poll` is called during long loops, and may throw to stop them.
  Problem(const Queue& queue, Points<T> points, std::vector<T> centres, std::function<void()> poll);

  // Writes the label and squared distance of each point.
  void nearest(std::int32_t* labels, double* squared_distances) const;
  // Writes |x - c| to `out`, which is (points, centres) in GPU memory. With `widths`, writes
  // exp(-|x - c|^2 / (2 width^2)) instead.
  void pairwise(std::span<const double> widths, T* out) const;
  // Writes the final centres to `moved`, which is (centres, columns). Returns the number of
  // iterations.
  Index lloyd(const LloydSettings& settings, const LloydArrays& arrays, T* moved) const;
  // Works as the CPU's `choose_seeds` does, but draws different numbers. It needs no centres.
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
