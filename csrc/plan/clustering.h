// The rules of K-means and the Gaussian kernel that hold on every device.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "plan/maths.h"

namespace rnnfast {

// A centre's number must be exact as a float.
constexpr Index kMostCentres = Index{1} << 22;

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
  Index most_steps = 1;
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

// Each empty cluster takes one of the points farthest from their centres. `members(centre)` counts
// its points with weight, and `move(point, centre)` must update that count and the label.
template <class T, class Members, class Move>
void fill_empty_clusters(const LloydArrays& arrays, Index points,
                         std::span<const double> squared_lengths_of_centres, Members members,
                         Move move) {
  // A point that is its centre, but for the mean's rounding, would only change places with it.
  constexpr double kRounding = std::max<double>(std::numeric_limits<T>::epsilon(), 1e-13);
  std::vector<std::pair<double, Index>> farthest;
  for (Index point = 0; point < points; ++point) {
    const double noise = kRounding * kRounding * squared_lengths_of_centres[arrays.labels[point]];
    if (arrays.weights[point] > 0 && arrays.distances[point] > noise) {
      farthest.emplace_back(arrays.distances[point], point);
    }
  }
  std::ranges::make_heap(farthest);
  for (std::int32_t centre = 0; centre < std::ssize(squared_lengths_of_centres); ++centre) {
    while (members(centre) == 0 && !farthest.empty()) {
      std::ranges::pop_heap(farthest);
      const Index point = farthest.back().second;
      farthest.pop_back();
      if (members(arrays.labels[point]) >= 2) move(point, centre);
    }
  }
}

}  // namespace rnnfast
