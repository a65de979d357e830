// The rules of K-means and the Gaussian kernel that the CPU and the GPU share: scaling, limits on
// values, and the relocation of empty clusters.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/index.h"

namespace rnnfast {

// The kernels hold a centre's index in a float, so the index must be exact in one.
constexpr Index kMaxCentres = Index{1} << 22;

// Data is scaled so that its largest value is about 2^30. Sums of squares then cannot overflow, and
// small differences are as far from underflow as possible.
constexpr int kScaledExponent = 30;

template <class T>
T scale_for(T largest) {
  // The limit keeps both the scale and its inverse normal numbers.
  constexpr int kLimit = std::numeric_limits<T>::max_exponent - 8;
  if (largest == 0) return 1;
  return std::ldexp(T{1}, std::clamp(kScaledExponent - std::ilogb(largest), -kLimit, kLimit));
}

// Returns the largest value that a point may hold. Beyond it, any scale that kept the point's
// square finite would make the distances between centres underflow.
template <class T>
T magnitude_limit(T largest_centre) {
  using Limits = std::numeric_limits<T>;
  constexpr int kSpan = kScaledExponent + Limits::max_exponent / 2 - Limits::digits;
  return largest_centre > 0 ? std::min(std::ldexp(largest_centre, kSpan), Limits::max())
                            : Limits::max();
}

[[noreturn]] inline void refuse_value(const std::string& name, Index row, double value) {
  const char* const fault =
      std::isfinite(value) ? "a value out of all proportion to the centres" : "NaN or infinity";
  throw std::invalid_argument(name + " contains " + fault + " in row " + std::to_string(row));
}

// Returns -1 / (2 width^2), which multiplies a squared distance in the Gaussian's exponent. It is
// clamped to a finite value, so that a distance of zero gives 1 rather than NaN.
template <class T>
T gaussian_factor(double width) {
  return -static_cast<T>(std::min<double>(0.5 / width / width, std::numeric_limits<T>::max()));
}

struct LloydSettings {
  Index max_steps = 1;
  // Iteration stops once the centres' total squared shift is at most this times the mean variance.
  double tolerance = 0;
  // Spherical K-means keeps the centres at unit length.
  bool spherical = false;
  bool prune = true;
};

// The host arrays of one run of Lloyd's algorithm. The caller owns them.
struct LloydArrays {
  const double* weights;  // (points), input
  // (centres). On entry it holds each cluster's weight from earlier batches; on return, the total.
  double* masses;
  std::int32_t* labels;  // (points), output: the nearest of the final centres
  double* distances;     // (points), output: the squared distance to that centre
};

// A point's squared distance to its centre, and the point's index.
using FarPoint = std::pair<double, Index>;

// Returns up to `most` points that could move to an empty cluster. They are the points farthest
// from their centres, in increasing order of distance.
template <class T>
std::vector<FarPoint> movable_points(const LloydArrays& arrays, Index points,
                                     std::span<const double> squared_lengths_of_centres,
                                     Index most) {
  // A point that equals its centre, up to the rounding of the mean, is skipped: moving it would
  // only duplicate that centre.
  constexpr double kRounding = std::max<double>(std::numeric_limits<T>::epsilon(), 1e-13);
  std::vector<FarPoint> found;
  for (Index point = 0; point < points; ++point) {
    const double noise = kRounding * kRounding * squared_lengths_of_centres[arrays.labels[point]];
    if (arrays.weights[point] > 0 && arrays.distances[point] > noise) {
      found.emplace_back(arrays.distances[point], point);
    }
  }
  const auto kept = found.end() - std::min<Index>(most, std::ssize(found));
  std::ranges::nth_element(found, kept);
  std::sort(kept, found.end());
  return {kept, found.end()};
}

// Gives each empty cluster the farthest candidate whose own cluster would not become empty.
// `members` counts each cluster's points of nonzero weight. label(candidate) returns a candidate's
// cluster, and move(candidate, centre) reassigns it.
template <class Label, class Move>
void fill_empty_clusters(std::vector<FarPoint> candidates, std::vector<Index> members, Label label,
                         Move move) {
  std::ranges::sort(candidates);
  for (std::int32_t centre = 0; centre < std::ssize(members); ++centre) {
    for (; members[centre] == 0 && !candidates.empty(); candidates.pop_back()) {
      const Index candidate = candidates.back().second;
      Index& left = members.at(label(candidate));
      if (left < 2) continue;
      --left;
      ++members[centre];
      move(candidate, centre);
    }
  }
}

}  // namespace rnnfast
