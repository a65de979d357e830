#include "cuda/cluster/problem.h"

#include <bit>
#include <numeric>
#include <utility>

#include "base/random.h"
#include "cuda/cluster/lloyd.h"

namespace rnnfast::gpu {
namespace {

template <class T>
T largest_magnitude(const Queue& queue, const Points<T>& points, T largest_centre) {
  RangeScan scan{0, ~0ULL};
  RangeScan* const result = queue.upload(std::span<const RangeScan>(&scan, 1));
  DistanceKernels<T>::scan_range(queue, points, magnitude_limit(largest_centre), result);
  queue.download(result, 1, &scan);
  if (scan.first_beyond != ~0ULL) {
    T value = 0;
    queue.download(points.values + scan.first_beyond, 1, &value);
    refuse_value("X", static_cast<Index>(scan.first_beyond / points.columns), value);
  }
  return static_cast<T>(std::bit_cast<double>(scan.largest_bits));
}

Index draw_by_weight(std::span<const double> weights, std::uint64_t bits) {
  std::vector<double> cumulative(weights.size());
  std::partial_sum(weights.begin(), weights.end(), cumulative.begin());
  const double share = 1 - unit_interval(bits);
  return std::ranges::lower_bound(cumulative, share * cumulative.back()) - cumulative.begin();
}

}  // namespace

template <class T>
Problem<T>::Problem(const Queue& queue, Points<T> points, std::vector<T> centres,
                    std::function<void()> poll)
    : queue_(queue), points_(points), poll_(std::move(poll)) {
  T largest = 0;
  for (Index at = 0; at < std::ssize(centres); ++at) {
    if (!std::isfinite(centres[at])) {
      // Centres copied from X share its bad value, so report the row of X if it has one.
      largest_magnitude<T>(queue, points, 0);
      refuse_value("centers", at / points.columns, centres[at]);
    }
    largest = std::max(largest, std::abs(centres[at]));
  }
  points_.scale = scale_for(std::max(largest, largest_magnitude(queue, points, largest)));
  for (T& value : centres) value *= points_.scale;
  centres_ = {queue.upload<T>(centres), std::ssize(centres) / points.columns, points.columns};
}

template <class T>
void Problem<T>::nearest(std::int32_t* labels, double* squared_distances) const {
  auto* const found = queue_.allocate<std::int32_t>(points_.rows);
  auto* const squared = queue_.allocate<double>(points_.rows);
  DistanceKernels<T>::assign(queue_, points_, centres_, nullptr, found, squared, nullptr);
  queue_.download(found, points_.rows, labels);
  queue_.download(squared, points_.rows, squared_distances);
  unscale(squared_distances);
}

template <class T>
void Problem<T>::pairwise(std::span<const double> widths, T* out) const {
  std::vector<T> factors;
  for (const double width : widths) factors.push_back(gaussian_factor<T>(width * points_.scale));
  DistanceKernels<T>::pairwise(queue_, points_, centres_, queue_.upload<T>(factors), out);
}

template <class T>
Index Problem<T>::lloyd(const LloydSettings& settings, const LloydArrays& arrays, T* moved) const {
  const Index steps = Lloyd<T>(queue_, points_, centres_, settings, arrays).run(poll_, moved);
  std::for_each_n(moved, centres_.rows * centres_.columns,
                  [inverse = 1 / points_.scale](T& value) { value *= inverse; });
  unscale(arrays.distances);
  return steps;
}

template <class T>
std::vector<Index> Problem<T>::choose_seeds(std::span<const double> weights, Index count,
                                            Index trials, std::uint64_t seed) const {
  trials = std::min<Index>(trials, kMaxTrials);
  const std::vector<Index> first(trials, draw_by_weight(weights, fold_in(seed, ~0ULL)));
  T* before = queue_.allocate<T>(trials, points_.rows);
  SeedArgs<T> args{.points = points_,
                   .weights = queue_.upload(weights),
                   .trials = static_cast<int>(trials),
                   .round = 0,
                   .candidates = queue_.upload<Index>(first),
                   .best = queue_.allocate<Index>(1),
                   .before = before,
                   .closest = queue_.allocate<T>(trials, points_.rows),
                   .potentials = queue_.allocate<double>(trials, ceil_div(points_.rows, kTileRows)),
                   .chosen = queue_.allocate<Index>(count),
                   .seed = seed};
  for (; args.round < count; ++args.round) {
    poll_();
    run_seed_round(queue_, args);
    std::swap(before, args.closest);
    args.before = before;
  }
  std::vector<Index> chosen(count);
  queue_.download(args.chosen, count, chosen.data());
  return chosen;
}

template <class T>
void Problem<T>::unscale(double* squared_distances) const {
  const double inverse = 1.0 / points_.scale;
  std::for_each_n(squared_distances, points_.rows, [&](double& x) { x = x * inverse * inverse; });
}

template class Problem<float>;
template class Problem<double>;

}  // namespace rnnfast::gpu
