// The rules of K-means and the Gaussian kernel that hold on every device.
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

// A centre's number must be exact as a float.
constexpr Index kMaxCentres = Index{1} << 22;

// The largest value is scaled to about 2^30, which leaves room to sum squares, and as much as can
// be for small differences.
constexpr int kScaledExponent = 30;

template <class T>
T scale_for(T largest) {
  // Keeps the scale and its inverse normal numbers.
  constexpr int kLimit = std::numeric_limits<T>::max_exponent - 8;
  if (largest == 0) return 1;
  return std::ldexp(T{1}, std::clamp(kScaledExponent - std::ilogb(largest), -kLimit, kLimit));
}

// Beyond this, no one scale could serve both a value and the centres.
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

// What multiplies a squared distance in the Gaussian's exponent. It is kept finite, so that a
// distance of zero gives 1.
template <class T>
T gaussian_factor(double width) {
  return -static_cast<T>(std::min<double>(0.5 / width / width, std::numeric_limits<T>::max()));
}

struct LloydSettings {
  Index max_steps = 1;
  double tolerance = 0;    // of the centres' squared shift, as a share of the mean variance
  bool spherical = false;  // centres are kept at unit length
  bool prune = true;
};

struct LloydArrays {
  const double* weights;  // for each point
  double* masses;        // for each centre: in, the weight of earlier batches; out, with this one's
  std::int32_t* labels;  // out, for the final centres
  double* distances;     // out, squared
};

using FarPoint = std::pair<double, Index>;  // a squared distance to a centre, and whose it is

// Up to `most` points that an empty cluster could take: the farthest from their centres, last.
template <class T>
std::vector<FarPoint> movable_points(const LloydArrays& arrays, Index points,
                                     std::span<const double> squared_lengths_of_centres,
                                     Index most) {
  // A point that is its centre, but for the mean's rounding, would only change places with it.
  constexpr double kRounding = std::max<double>(std::numeric_limits<T>::epsilon(), 1e-13);
  std::vector<FarPoint> found;
  for (Index point = 0; point < points; ++point) {
    const double noise = kRounding * kRounding * squared_lengths_of_centres[arrays.labels[point]];
    if (arrays.weights[point] > 0 && arrays.distances[point] > noise) {
      found.emplace_back(arrays.distances[point], point);
    }
  }
  const auto kept = found.end() - std::min(most, std::ssize(found));
  std::ranges::nth_element(found, kept);
  std::sort(kept, found.end());
  return {kept, found.end()};
}

// Each empty cluster takes the farthest candidate whose own cluster can spare it. `members` counts
// each cluster's points with weight.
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
