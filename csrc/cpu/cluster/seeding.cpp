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

#include "base/random.h"
#include "cpu/cluster/centres.h"

namespace rnnfast {
namespace {

constexpr Index kItemsBetweenPolls = Index{1} << 16;

// Sorts the points by their distance to a fixed pseudo-random point. Sampling in this order makes
// the seeds independent of the order of the rows, and a weight of 2 equivalent to a repeated row.
template <class T>
std::vector<std::pair<T, Index>> order_by_value(const Points<T>& points) {
  Centres<T> reference(points, 1);
  for (Index column = 0; column < points.columns; ++column) {
    reference.row(0)[column] = static_cast<T>(static_cast<std::int32_t>(fold_in(0, column)));
  }
  reference.prepare();
  std::vector<std::pair<T, Index>> order(points.rows);
  parallel_for(points.rows, points.depth() * kElementWork, [&](Index point) {
    const auto distance = static_cast<T>(reference.distance(point, 0));
    order[point] = {std::isnan(distance) ? 0 : distance, point};
  });
  // Sorting millions of points takes seconds.
  Poller poller;
  Index comparisons = 0;
  std::ranges::stable_sort(order, [&](const auto& left, const auto& right) {
    if (++comparisons % kItemsBetweenPolls == 0) poller.poll_if_due();
    return left.first < right.first;
  });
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
        cumulative_(points.rows) {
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

  double uniform() { return unit_interval(fold_in(seed_, draws_++)); }

  [[nodiscard]] const T* distances(Index panel, Index slot) const {
    return table_.get() + (panel * pool_.count() + slot) * kPanel<T>;
  }

  // Draws a new pool of candidates. Returns false if no point is left to draw.
  bool draw_pool() {
    double total = 0;
    for (Index index = 0; index < points_.rows; ++index) {
      if (index % kItemsBetweenPolls == 0) poller_.poll_if_due();
      const Index point = order_[index].second;
      cumulative_[index] = total += double{weights_[point]} * closest_[point];
    }
    if (!(total > 0)) return false;
    candidates_.clear();
    for (Index slot = 0; slot < pool_.count(); ++slot) {
      const auto found = std::ranges::lower_bound(cumulative_, (1 - uniform()) * total);
      const Index point = order_[found - cumulative_.begin()].second;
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
  std::vector<std::pair<T, Index>> order_;
  Index trials_;
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
  Index panels_ = ceil_div(points_.rows, kPanel<T>);
  Centres<T> pool_;
  std::vector<Candidate> candidates_;
  Index next_ = 0;
  Memory<T> table_;  // squared distances: (panels of points, candidates, kPanel)
  std::vector<T> weights_;
  std::vector<T> closest_;  // each point's squared distance to its nearest seed
  std::vector<double> cumulative_;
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
