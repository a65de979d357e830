// Lloyd's algorithm for K-means on the GPU. After each iteration the host downloads the clusters'
// statistics, and decides whether to stop.
#pragma once

#include <numeric>
#include <utility>

#include "base/kmeans.h"
#include "cuda/cluster/kernels.h"

namespace rnnfast::gpu {

template <class T>
class Lloyd {
 public:
  Lloyd(const Queue& queue, const Points<T>& points, const Points<T>& start,
        const LloydSettings& settings, const LloydArrays& arrays)
      : queue_(queue), settings_(settings), arrays_(arrays), points_(points), count_(start.rows) {
    // The points are split so that there are enough warps to fill the GPU, and each has enough
    // points to amortise writing its partial sums.
    const Index warps = Index{queue.limits.multiprocessors} * 64;
    const Index parts = std::clamp<Index>(warps / (count_ * ceil_div(points.columns, 128)), 1,
                                          std::min<Index>(ceil_div(points.rows, 1024), 128));
    args_ = {.points = points,
             .weights = queue.upload<double>({arrays.weights, arrays.weights + points.rows}),
             .labels = labels_,
             .centres = start,
             .first_centres = start.values,
             .earlier_masses = queue.upload<double>({arrays.masses, arrays.masses + count_}),
             .spherical = settings.spherical,
             .parts = static_cast<int>(parts),
             .partial_sums = queue.allocate<double>(parts, size_),
             .partial_stats = queue.allocate<ClusterStats>(parts, count_),
             .sums = queue.allocate<double>(size_),
             .cluster_stats = queue.allocate<ClusterStats>(count_),
             .moved = queue.allocate<T>(size_)};
    queue.fill_bytes(labels_, points.rows * Index{sizeof(std::int32_t)}, 0xFF);
  }

  // Returns the number of iterations. `centres` is (count, columns), in host memory. The results
  // are in the points' scaled units.
  Index run(const std::function<void()>& poll, T* centres) {
    T* spare = queue_.allocate<T>(size_);
    double shift_threshold = 0;
    Index steps = 0;
    bool converged = false;
    while (steps < settings_.max_steps) {
      poll();
      ++steps;
      assign();
      converged = !update();
      if (std::ranges::count(cluster_stats_, 0, &ClusterStats::members) > 0 &&
          relocate_empty_clusters())
        converged = false;
      if (converged) break;
      if (steps == 1 && settings_.tolerance > 0)
        shift_threshold = settings_.tolerance * mean_variance();
      args_.centres.values = args_.moved;
      std::swap(args_.moved, spare);
      double shift = 0;
      for (const ClusterStats& stats : cluster_stats_) shift += stats.shift;
      if (shift <= shift_threshold) break;
    }
    if (!converged) assign();
    download_assignment();
    queue_.download(args_.centres.values, size_, centres);
    std::ranges::transform(cluster_stats_, arrays_.masses, &ClusterStats::mass);
    return steps;
  }

 private:
  void assign() {
    queue_.fill_bytes(changed_, sizeof(int), 0);
    DistanceKernels<T>::assign(queue_, points_, args_.centres, args_.weights, labels_, squared_,
                               changed_);
  }

  // Computes the new centres. Returns whether the last assignment changed any cluster.
  bool update() {
    update_centres(queue_, args_);
    int changed = 0;
    queue_.download(args_.cluster_stats, count_, cluster_stats_.data());
    queue_.download(changed_, 1, &changed);
    return changed != 0;
  }

  void download_assignment() {
    queue_.download(labels_, points_.rows, arrays_.labels);
    queue_.download(squared_, points_.rows, arrays_.distances);
  }

  // Moves far points into the empty clusters. Returns whether any point moved.
  bool relocate_empty_clusters() {
    download_assignment();
    std::vector<T> centres(size_);
    queue_.download(args_.centres.values, size_, centres.data());
    std::vector<double> lengths(count_);
    for (Index at = 0; at < size_; ++at) {
      lengths[at / points_.columns] += double{centres[at]} * centres[at];
    }
    std::vector<Index> members(count_);
    std::ranges::transform(cluster_stats_, members.begin(), [](const ClusterStats& stats) {
      return static_cast<Index>(stats.members);
    });
    bool moved = false;
    fill_empty_clusters(
        movable_points<T>(arrays_, points_.rows, lengths, count_), members,
        [&](Index point) { return arrays_.labels[point]; },
        [&](Index point, std::int32_t centre) {
          arrays_.labels[point] = centre;
          moved = true;
        });
    if (!moved) return false;
    queue_.upload_to<std::int32_t>({arrays_.labels, arrays_.labels + points_.rows}, labels_);
    update();
    return true;
  }

  double mean_variance() {
    double mass = 0;
    for (const ClusterStats& stats : cluster_stats_) mass += stats.mass;
    std::vector<double> sums(size_);
    queue_.download(args_.sums, size_, sums.data());
    const int columns = points_.columns;
    for (Index at = columns; at < size_; ++at) sums[at % columns] += sums[at];
    std::vector<T> mean(columns);
    for (int column = 0; column < columns; ++column)
      mean[column] = static_cast<T>(sums[column] / mass);

    DistanceKernels<T>::assign(queue_, points_, {queue_.upload<T>(mean), 1, columns}, nullptr,
                               queue_.allocate<std::int32_t>(points_.rows), squared_, nullptr);
    double* const spreads = arrays_.distances;
    queue_.download(squared_, points_.rows, spreads);
    return std::inner_product(spreads, spreads + points_.rows, arrays_.weights, 0.0) / mass /
           columns;
  }

  const Queue& queue_;
  const LloydSettings& settings_;
  const LloydArrays& arrays_;
  Points<T> points_;
  Index count_;
  Index size_ = count_ * points_.columns;
  std::int32_t* labels_ = queue_.allocate<std::int32_t>(points_.rows);
  double* squared_ = queue_.allocate<double>(points_.rows);
  int* changed_ = queue_.allocate<int>(1);
  std::vector<ClusterStats> cluster_stats_ = std::vector<ClusterStats>(count_);
  UpdateArgs<T> args_{};
};

}  // namespace rnnfast::gpu
