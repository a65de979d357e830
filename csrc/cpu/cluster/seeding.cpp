// One pass over the points for each new centre would be bound by memory bandwidth. Instead, one
// pass computes the distances to a pool of candidates that serves several centres.
//
// Rejection sampling keeps this exact. A point's distance to the nearest seed only shrinks, so
// accepting a candidate with probability (distance now) / (distance when drawn) samples the current
// distribution. A candidate drawn at squared distance 8, and now at 2, is accepted one time in
// four.
#include "cpu/cluster/seeding.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "base/random.h"
#include "cpu/cluster/centres.h"
#include "platform/sort.h"

namespace rnnfast {
namespace {

template <class T>
struct Ranked {
  T key;
  Index point;

  auto operator<=>(const Ranked&) const = default;
};

// Sorts the points by their distance to a fixed pseudo-random point. Sampling in this order makes
// the seeds independent of the order of the rows, and a weight of 2 equivalent to a repeated row.
template <class T>
Memory<Ranked<T>> order_by_value(const Points<T>& points) {
  Centres<T> reference(points, 1);
  for (Index column = 0; column < points.columns; ++column) {
    reference.row(0)[column] = static_cast<T>(static_cast<std::int32_t>(fold_in(0, column)));
  }
  reference.prepare();
  const Memory<Ranked<T>> unsorted = allocate<Ranked<T>>(points.rows);
  parallel_for(points.rows, points.depth() * kElementWork, [&](Index point) {
    const auto distance = static_cast<T>(reference.distance(point, 0));
    unsorted.get()[point] = {std::isnan(distance) ? 0 : distance, point};
  });
  Memory<Ranked<T>> order = allocate<Ranked<T>>(points.rows);
  parallel_sort<Ranked<T>>({unsorted.get(), unsorted.get() + points.rows}, order.get());
  return order;
}

template <class T>
class Seeder {
 public:
  Seeder(const Points<T>& points, const double* weights, Index trials, std::uint64_t seed)
      : points_(points),
        order_(order_by_value(points)),
        trials_(trials),
        seed_(seed),
        // The pool's distances take at most a quarter of the points' own memory, except that it
        // always has at least 16 candidates.
        pool_(points, std::clamp<Index>(points.depth() / 4 / 16, 1, 4) * 16),
        table_(allocate<T>(panels_ * kPanel<T>, pool_.count())),
        weights_(panels_ * kPanel<T>),
        closest_(panels_ * kPanel<T>),
        cumulative_(ceil_div(points.rows, kRunRows) + 1) {
    std::transform(weights, weights + points.rows, weights_.begin(),
                   [](double weight) { return static_cast<T>(weight); });
  }

  std::vector<Index> run(Index count) {
    std::fill_n(closest_.begin(), points_.rows, T{1});
    draw_pool();
    std::fill_n(closest_.begin(), points_.rows, std::numeric_limits<T>::max());
    std::vector<Index> chosen{candidates_.at(0).point};
    accept(0);
    next_ = pool_.count();

    while (std::ssize(chosen) < count) {
      poller_.poll_if_due();
      std::vector<Index> slots = take_trials();
      if (std::ssize(slots) < trials_) {
        if (!draw_pool()) break;
        slots = take_trials();
      }
      const Index slot = best_of(slots);
      chosen.push_back(candidates_[slot].point);
      accept(slot);
    }
    chosen.resize(count, Index{chosen[0]});
    return chosen;
  }

 private:
  struct Candidate {
    Index point;
    T distance;  // squared, to the nearest seed, when the candidate was drawn
  };
  static constexpr Index kTaskPanels = 64;
  static constexpr Index kRunRows = 128;

  double uniform() { return unit_interval(fold_in(seed_, draws_++)); }

  [[nodiscard]] const T* distances(Index panel, Index slot) const {
    return table_.get() + (panel * pool_.count() + slot) * kPanel<T>;
  }

  // Calls body(point, its chance of being drawn) for a run of the sorted points.
  template <class Body>
  void for_each_chance(Index run, const Body& body) const {
    const Index end = std::min((run + 1) * kRunRows, points_.rows);
    for (Index index = run * kRunRows; index < end; ++index) {
      const Index point = order_.get()[index].point;
      body(point, double{weights_[point]} * closest_[point]);
    }
  }

  // Returns the first point at which the sum of the chances reaches `target`.
  [[nodiscard]] Index point_at(double target) const {
    const Index run = std::lower_bound(cumulative_.begin() + 1, cumulative_.end(), target) -
                      cumulative_.begin() - 1;
    double sum = cumulative_[run];
    Index found = order_.get()[run * kRunRows].point;
    for_each_chance(run, [&](Index point, double chance) {
      if (sum < target && chance > 0) found = point;
      sum += chance;
    });
    return found;
  }

  // Draws a new pool of candidates. Returns false if no point is left to draw.
  bool draw_pool() {
    parallel_for(std::ssize(cumulative_) - 1, kRunRows * 8 * kElementWork, [&](Index run) {
      double sum = 0;
      for_each_chance(run, [&](Index /*point*/, double chance) { sum += chance; });
      cumulative_[run + 1] = sum;
    });
    std::partial_sum(cumulative_.begin(), cumulative_.end(), cumulative_.begin());
    const double total = cumulative_.back();
    if (!(total > 0)) return false;
    candidates_.clear();
    for (Index slot = 0; slot < pool_.count(); ++slot) {
      const Index point = point_at((1 - uniform()) * total);
      candidates_.push_back({point, closest_[point]});
      points_.copy_row(point, pool_.row(slot));
    }
    next_ = 0;
    measure_pool();
    return true;
  }

  void measure_pool() {
    pool_.prepare();
    const Index width = pool_.count();
    const Index rows = Scorer<T>::chunk_rows(points_, width);
    for_each_chunk(points_.rows, rows, width * (points_.depth() + kElementWork), [&] {
      return [&, scorer = Scorer<T>(pool_, rows, width)](Index first, Index end) mutable {
        kernels<T>().pack_transposed(scorer.distances(first, end), end - first, width,
                                     {table_.get() + first * width, width * kPanel<T>});
      };
    });
  }

  std::vector<Index> take_trials() {
    std::vector<Index> slots;
    for (; next_ < pool_.count() && std::ssize(slots) < trials_; ++next_) {
      const auto [point, distance] = candidates_[next_];
      if (uniform() * distance <= closest_[point] && closest_[point] > 0) slots.push_back(next_);
    }
    return slots;
  }

  // Returns the candidate that would lower the inertia most.
  Index best_of(const std::vector<Index>& slots) {
    const Index trials = std::ssize(slots);
    const Index tasks = ceil_div(panels_, kTaskPanels);
    std::vector<double> gains(tasks * trials);
    parallel_for(tasks, kTaskPanels * kPanel<T> * trials * kElementWork, [&](Index task) {
      const Index first = task * kTaskPanels;
      for (Index trial = 0; trial < trials; ++trial) {
        gains[task * trials + trial] = kernels<T>().distance.weighted_gain(
            &closest_[first * kPanel<T>], &weights_[first * kPanel<T>],
            {distances(first, slots[trial]), pool_.count() * kPanel<T>},
            std::min(kTaskPanels, panels_ - first));
      }
    });
    for (Index index = trials; index < tasks * trials; ++index)
      gains[index % trials] += gains[index];
    // Two candidates that are nearest only to each other have equal gains. The tolerance lets the
    // first win, so that rounding does not decide.
    const double threshold = *std::max_element(gains.begin(), gains.begin() + trials) * (1 - 1e-5);
    Index best = 0;
    while (best + 1 < trials && gains[best] < threshold) ++best;
    return slots.at(best);
  }

  void accept(Index slot) {
    parallel_for(panels_, kPanel<T> * kElementWork, [&](Index panel) {
      T* const closest = &closest_[panel * kPanel<T>];
      std::transform(closest, closest + kPanel<T>, distances(panel, slot), closest,
                     [](T before, T now) { return std::min(before, now); });
    });
  }

  const Points<T>& points_;
  Poller poller_;
  Memory<Ranked<T>> order_;
  Index trials_;
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
  Index panels_ = ceil_div(points_.rows, kPanel<T>);
  Centres<T> pool_;
  std::vector<Candidate> candidates_;
  Index next_ = 0;
  Memory<T> table_;  // squared distances: (panels of points, candidates, kPanel)
  std::vector<T> weights_;
  std::vector<T> closest_;          // each point's squared distance to its nearest seed
  std::vector<double> cumulative_;  // the sum of the chances before each run
};

}  // namespace

template <class T>
std::vector<Index> choose_seeds(const Points<T>& points, const double* weights, Index count,
                                Index trials, std::uint64_t seed) {
  return Seeder<T>(points, weights, trials, seed).run(count);
}

template std::vector<Index> choose_seeds(const Points<float>&, const double*, Index, Index,
                                         std::uint64_t);
template std::vector<Index> choose_seeds(const Points<double>&, const double*, Index, Index,
                                         std::uint64_t);

}  // namespace rnnfast
