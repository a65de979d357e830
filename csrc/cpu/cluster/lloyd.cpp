#include "cpu/cluster/lloyd.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "cpu/cluster/assignment.h"

namespace rnnfast {
namespace {

// Each cluster's sum, in double. Only the points that change cluster are read again, and each
// cluster takes its points in order, so the sums do not depend on the threads.
template <class T>
class Lloyd {
 public:
  Lloyd(Centres<T>& centres, const LloydSettings& settings, const LloydArrays& arrays)
      : centres_(centres),
        settings_(settings),
        arrays_(arrays),
        assignment_(centres, arrays.labels, settings.prune),
        sums_(allocate<double>(count_, columns_)),
        tallies_(count_),
        summed_as_(points_.rows, -1),
        moves_(ceil_div(points_.rows, kScannedRows)) {
    parallel_for(count_, columns_ * kElementWork, [&](Index centre) {
      const double mass = arrays.masses[centre];
      tallies_[centre] = {mass, mass > 0 ? 1 : 0, false};
      std::transform(centres.row(centre), centres.row(centre) + columns_, sum(centre),
                     [&](T value) { return mass * value; });
    });
  }

  Index run() {
    std::vector<T> drifts;
    double enough = 0;
    Index steps = 0;
    bool settled = false;
    Poller poller;
    while (steps < settings_.most_steps) {
      poller.poll_if_due();
      ++steps;
      assignment_.update(drifts);
      follow_labels();
      if (std::ranges::count(tallies_, 0, &Tally::members) > 0) refill();
      settled = std::ranges::none_of(tallies_, &Tally::changed);
      if (settled) break;
      if (steps == 1 && settings_.tolerance > 0) enough = settings_.tolerance * mean_variance();
      if (move_centres(drifts) <= enough) break;
    }
    if (!settled) assignment_.update(drifts);
    assignment_.measure(arrays_.distances);
    std::ranges::transform(tallies_, arrays_.masses, &Tally::mass);
    return steps;
  }

 private:
  struct Move {
    Index point;
    std::int32_t from;
    std::int32_t to;
  };
  // A line of its own, as neighbouring clusters may be different threads'.
  struct alignas(kLineBytes) Tally {
    double mass;
    Index members;  // with weight; earlier batches count as one
    bool changed;
  };
  static constexpr Index kScannedRows = 16384;

  [[nodiscard]] double* sum(Index centre) const { return sums_.get() + centre * columns_; }

  void add(Index point, Index centre, int sign) {
    const double weight = sign * arrays_.weights[point];
    if (weight == 0) return;
    Tally& tally = tallies_[centre];
    tally = {tally.mass + weight, tally.members + sign, true};
    points_.add_row(point, weight, sum(centre));
    if (tally.members > 0) return;
    tally.mass = 0;
    std::fill_n(sum(centre), columns_, 0);
  }

  void follow_labels() {
    parallel_for(std::ssize(moves_), kScannedRows * kElementWork, [&](Index part) {
      std::vector<Move> moves = std::move(moves_[part]);
      moves.clear();
      const std::int32_t* const labels = arrays_.labels;
      std::int32_t* const summed_as = summed_as_.data();
      const Index end = std::min((part + 1) * kScannedRows, points_.rows);
      for (Index point = part * kScannedRows; point < end; ++point) {
        if (labels[point] == summed_as[point]) continue;
        moves.push_back({point, std::exchange(summed_as[point], labels[point]), labels[point]});
      }
      moves_[part] = std::move(moves);
    });
    Index count = 0;
    for (const auto& moves : moves_) count += std::ssize(moves);

    const Index work = points_.depth() * kElementWork;
    parallel(threads_for(count * work), [&](Worker& worker) {
      const Index first = count_ * worker.rank() / worker.size();
      const Index end = count_ * (worker.rank() + 1) / worker.size();
      for (const auto& moves : moves_) {
        for (std::size_t index = 0; index < moves.size(); ++index) {
          constexpr std::size_t kAhead = 8;
          const Move& soon = moves[std::min(index + kAhead, moves.size() - 1)];
          points_.prefetch(soon.point);
          __builtin_prefetch(arrays_.weights + soon.point);
          const auto [point, from, to] = moves[index];
          if (first <= from && from < end) add(point, from, -1);
          if (first <= to && to < end) add(point, to, 1);
          worker.did(work);
        }
      }
    });
  }

  void refill() {
    assignment_.measure(arrays_.distances);
    std::vector<double> lengths(count_);
    for (Index centre = 0; centre < count_; ++centre) {
      lengths[centre] = kernels<T>().sum_of_squares(centres_.row(centre), columns_);
    }
    fill_empty_clusters<T>(
        arrays_, points_.rows, lengths, [&](Index centre) { return tallies_[centre].members; },
        [&](Index point, std::int32_t centre) {
          add(point, summed_as_[point], -1);
          add(point, centre, 1);
          summed_as_[point] = arrays_.labels[point] = centre;
          assignment_.forget(point);
        });
  }

  // Returns the sum of the squared shifts.
  double move_centres(std::vector<T>& drifts) {
    std::vector<double> shifts(count_);
    parallel_for(count_, columns_ * kElementWork, [&](Index centre) {
      if (!std::exchange(tallies_[centre].changed, false)) return;
      const double* const total = sum(centre);
      const double divisor =
          settings_.spherical
              ? std::sqrt(kernels<double>().sum_of_squares(total, columns_)) / points_.scale
              : tallies_[centre].mass;
      if (divisor <= 0) return;
      T* const row = centres_.row(centre);
      double shift = 0;
      for (Index column = 0; column < columns_; ++column) {
        const auto mean = static_cast<T>(total[column] / divisor);
        const double difference = double{mean} - row[column];
        shift += difference * difference;
        row[column] = mean;
      }
      shifts[centre] = shift;
    });
    centres_.repack(shifts);
    drifts.resize(count_);
    std::ranges::transform(shifts, drifts.begin(),
                           [](double x) { return static_cast<T>(std::sqrt(x) * (1 + 1e-6)); });
    return std::accumulate(shifts.begin(), shifts.end(), 0.0);
  }

  double mean_variance() {
    double mass = 0;
    for (const Tally& tally : tallies_) mass += tally.mass;
    std::vector<double> total(columns_);
    for (Index centre = 0; centre < count_; ++centre) {
      kernels<double>().distance.add_in_double(sum(centre), 1 / mass, columns_, total.data());
    }
    Centres<T> mean(points_, 1);
    std::ranges::transform(total, mean.row(0), [](double x) { return static_cast<T>(x); });
    mean.prepare();
    double* const spreads = arrays_.distances;
    parallel_for(points_.rows, points_.depth() * kElementWork, [&](Index point) {
      spreads[point] = arrays_.weights[point] * mean.distance(point, 0);
    });
    return std::accumulate(spreads, spreads + points_.rows, 0.0) / mass /
           static_cast<double>(columns_);
  }

  Centres<T>& centres_;
  const Points<T>& points_ = centres_.points();
  Index count_ = centres_.count();
  Index columns_ = points_.columns;
  const LloydSettings& settings_;
  const LloydArrays& arrays_;
  Assignment<T> assignment_;
  Memory<double> sums_;
  std::vector<Tally> tallies_;
  std::vector<std::int32_t> summed_as_;
  std::vector<std::vector<Move>> moves_;
};

}  // namespace

template <class T>
Index lloyd(Centres<T>& centres, const LloydSettings& settings, const LloydArrays& arrays) {
  return Lloyd<T>(centres, settings, arrays).run();
}

template Index lloyd(Centres<float>&, const LloydSettings&, const LloydArrays&);
template Index lloyd(Centres<double>&, const LloydSettings&, const LloydArrays&);

}  // namespace rnnfast
