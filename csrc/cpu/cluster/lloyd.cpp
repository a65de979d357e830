#include "cpu/cluster/lloyd.h"

#include <cmath>
#include <numeric>
#include <utility>

namespace rnnfast {
namespace {

// Keeps each cluster's sum in double, and updates it only for the points that change cluster. Each
// cluster takes its points in index order, so the sums do not depend on the thread count.
template <class T>
class Lloyd {
 public:
  Lloyd(Centres<T>& centres, Search<T>& search, const LloydSettings& settings,
        const LloydArrays& arrays, const Communicator& comm)
      : centres_(centres),
        settings_(settings),
        arrays_(arrays),
        comm_(comm),
        search_(search),
        local_(count_, columns_),
        reduced_(comm.size > 1 ? count_ : 0, columns_),
        summed_labels_(points_.rows, -1),
        moves_(ceil_div(points_.rows, kScannedRows)) {
    parallel_for(count_, columns_ * kElementWork, [&](Index centre) {
      const double mass = arrays.masses[centre];
      local_.cluster_stats[centre] = {mass, mass > 0 ? 1 : 0, false};
      std::transform(centres.row(centre), centres.row(centre) + columns_, local_.sum(centre),
                     [&](T value) { return mass * value; });
    });
  }

  Index run() {
    std::vector<T> drifts;
    double shift_threshold = 0;
    Index steps = 0;
    bool converged = false;
    Poller poller;
    while (steps < settings_.max_steps) {
      poller.poll_if_due();
      ++steps;
      search_.update(drifts);
      update_sums();
      reduce_over_ranks();
      if (search_.allows_relocation() &&
          std::ranges::count(global_.cluster_stats, 0, &ClusterStats::members) > 0)
        relocate_empty_clusters();
      converged = std::ranges::none_of(global_.cluster_stats, &ClusterStats::changed);
      if (converged) break;
      if (steps == 1 && settings_.tolerance > 0)
        shift_threshold = settings_.tolerance * mean_variance();
      if (move_centres(drifts) <= shift_threshold) break;
    }
    if (!converged) search_.update(drifts);
    search_.squared_distances(arrays_.distances);
    std::ranges::transform(global_.cluster_stats, arrays_.masses, &ClusterStats::mass);
    return steps;
  }

 private:
  struct Move {
    Index point;
    std::int32_t from;
    std::int32_t to;
  };
  // The alignment prevents false sharing between threads that own neighbouring clusters.
  struct alignas(kLineBytes) ClusterStats {
    double mass;
    // This counts the points of nonzero weight. All earlier batches together count as one.
    Index members;
    bool changed;
  };
  struct ClusterSums {
    ClusterSums(Index count, Index width)
        : columns(width), values(allocate<double>(count, width)), cluster_stats(count) {}
    [[nodiscard]] double* sum(Index centre) const { return values.get() + centre * columns; }

    Index columns;
    Memory<double> values;
    std::vector<ClusterStats> cluster_stats;
  };
  static constexpr Index kScannedRows = 16384;

  void add(Index point, Index centre, int sign) {
    const double weight = sign * arrays_.weights[point];
    if (weight == 0) return;
    ClusterStats& stats = local_.cluster_stats[centre];
    stats = {stats.mass + weight, stats.members + sign, true};
    points_.add_row(point, weight, local_.sum(centre));
    if (stats.members > 0) return;
    stats.mass = 0;
    std::fill_n(local_.sum(centre), columns_, 0);
  }

  void update_sums() {
    parallel_for(std::ssize(moves_), kScannedRows * kElementWork, [&](Index part) {
      std::vector<Move> moves = std::move(moves_[part]);
      moves.clear();
      const std::int32_t* const labels = arrays_.labels;
      std::int32_t* const summed_labels = summed_labels_.data();
      const Index end = std::min((part + 1) * kScannedRows, points_.rows);
      for (Index point = part * kScannedRows; point < end; ++point) {
        if (labels[point] == summed_labels[point]) continue;
        moves.push_back({point, std::exchange(summed_labels[point], labels[point]), labels[point]});
      }
      moves_[part] = std::move(moves);
    });
    Index count = 0;
    for (const auto& moves : moves_) count += std::ssize(moves);

    const Index work = points_.depth() * kElementWork;
    parallel(threads_for(count * work), [&](Worker& worker) {
      const Range centres = even_share(count_, worker.rank(), worker.size());
      const auto owns = [&](Index centre) {
        return static_cast<std::size_t>(centre - centres.begin) <
               static_cast<std::size_t>(centres.size());
      };
      std::vector<Move> moves;
      for (const auto& all : moves_) {
        // A thread picks out its own moves without a branch, and fetches only their points.
        moves.resize(all.size());
        std::size_t kept = 0;
        for (const Move& move : all) {
          moves[kept] = move;
          kept += std::size_t{owns(move.from)} | std::size_t{owns(move.to)};
        }
        moves.resize(kept);
        for (std::size_t index = 0; index < moves.size(); ++index) {
          constexpr std::size_t kPrefetchDistance = 8;
          const Move& upcoming = moves[std::min(index + kPrefetchDistance, moves.size() - 1)];
          points_.prefetch(upcoming.point);
          __builtin_prefetch(arrays_.weights + upcoming.point);
          const auto [point, from, to] = moves[index];
          if (owns(from)) add(point, from, -1);
          if (owns(to)) add(point, to, 1);
          worker.report_work(work);
        }
      }
    });
  }

  void reduce_over_ranks() {
    if (comm_.size == 1) return;
    std::copy(local_.sum(0), local_.sum(count_), reduced_.sum(0));
    comm_.all_reduce({reduced_.sum(0), reduced_.sum(count_)});
    std::vector<double> totals;
    for (const auto& [mass, members, changed] : local_.cluster_stats) {
      totals.insert(totals.end(), {mass, static_cast<double>(members), changed ? 1.0 : 0.0});
    }
    comm_.all_reduce(totals);
    for (Index centre = 0; centre < count_; ++centre) {
      const double* const total = &totals[3 * centre];
      reduced_.cluster_stats[centre] = {total[0], static_cast<Index>(total[1]), total[2] > 0};
    }
  }

  // Moves far points into the empty clusters. Each cluster withholds at most one point, its last,
  // so a rank need offer only as many candidates as there are clusters.
  void relocate_empty_clusters() {
    search_.squared_distances(arrays_.distances);
    std::vector<double> lengths(count_);
    std::vector<Index> members(count_);
    for (Index centre = 0; centre < count_; ++centre) {
      lengths[centre] = kernels<T>().sum_of_squares(centres_.row(centre), columns_);
      members[centre] = global_.cluster_stats[centre].members;
    }
    const auto farthest = movable_points<T>(arrays_, points_.rows, lengths, count_);
    std::vector<double> own_distances(count_);
    std::vector<double> own_labels(count_);
    for (std::size_t slot = 0; slot < farthest.size(); ++slot) {
      own_distances[slot] = farthest[slot].first;
      own_labels[slot] = arrays_.labels[farthest[slot].second];
    }
    const std::vector<double> distances = comm_.all_gather(own_distances);
    const std::vector<double> labels = comm_.all_gather(own_labels);
    std::vector<FarPoint> candidates;
    for (Index slot = 0; slot < std::ssize(distances); ++slot) {
      if (distances[slot] > 0) candidates.emplace_back(distances[slot], slot);
    }
    if (candidates.empty()) return;
    fill_empty_clusters(
        candidates, members, [&](Index slot) { return static_cast<Index>(labels[slot]); },
        [&](Index slot, std::int32_t centre) {
          if (slot / count_ != comm_.rank) return;
          const Index point = farthest[slot % count_].second;
          add(point, summed_labels_[point], -1);
          add(point, centre, 1);
          summed_labels_[point] = arrays_.labels[point] = centre;
          search_.forget(point);
        });
    reduce_over_ranks();
  }

  // Moves each changed centre to its cluster's mean. Returns the sum of the squared shifts.
  double move_centres(std::vector<T>& drifts) {
    std::vector<double> shifts(count_);
    parallel_for(count_, columns_ * kElementWork, [&](Index centre) {
      if (!global_.cluster_stats[centre].changed) return;
      local_.cluster_stats[centre].changed = false;
      const double* const total = global_.sum(centre);
      const double divisor =
          settings_.spherical
              ? std::sqrt(kernels<double>().sum_of_squares(total, columns_)) / points_.scale
              : global_.cluster_stats[centre].mass;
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
    for (const ClusterStats& stats : global_.cluster_stats) mass += stats.mass;
    std::vector<double> total(columns_);
    for (Index centre = 0; centre < count_; ++centre) {
      kernels<double>().distance.add_in_double(global_.sum(centre), 1 / mass, columns_,
                                               total.data());
    }
    Centres<T> mean(points_, 1);
    std::ranges::transform(total, mean.row(0), [](double x) { return static_cast<T>(x); });
    mean.prepare();
    double* const spreads = arrays_.distances;
    parallel_for(points_.rows, points_.depth() * kElementWork, [&](Index point) {
      spreads[point] = arrays_.weights[point] * mean.distance(point, 0);
    });
    double spread = std::accumulate(spreads, spreads + points_.rows, 0.0);
    comm_.all_reduce({&spread, 1});
    return spread / mass / static_cast<double>(columns_);
  }

  Centres<T>& centres_;
  const Points<T>& points_ = centres_.points();
  Index count_ = centres_.count();
  Index columns_ = points_.columns;
  const LloydSettings& settings_;
  const LloydArrays& arrays_;
  const Communicator& comm_;
  Search<T>& search_;
  ClusterSums local_;
  ClusterSums reduced_;
  const ClusterSums& global_ = comm_.size > 1 ? reduced_ : local_;
  std::vector<std::int32_t> summed_labels_;
  std::vector<std::vector<Move>> moves_;
};

}  // namespace

template <class T>
Index lloyd(Centres<T>& centres, Search<T>& search, const LloydSettings& settings,
            const LloydArrays& arrays, const Communicator& comm) {
  return Lloyd<T>(centres, search, settings, arrays, comm).run();
}

template Index lloyd(Centres<float>&, Search<float>&, const LloydSettings&, const LloydArrays&,
                     const Communicator&);
template Index lloyd(Centres<double>&, Search<double>&, const LloydSettings&, const LloydArrays&,
                     const Communicator&);

}  // namespace rnnfast
