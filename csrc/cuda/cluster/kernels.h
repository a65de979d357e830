// The kernels of K-means and of the Gaussian kernel. All pointers are to GPU memory.
#pragma once

#include "cuda/runtime.h"

namespace rnnfast::gpu {

// Dense and contiguous.
template <class T>
struct Points {
  const T* values;
  Index rows;
  int columns;
  T scale = 1;  // a power of two that multiplies every value as it is read; see `scale_for`
};

struct RangeScan {
  unsigned long long largest_bits;  // of a double
  unsigned long long first_beyond;  // the first value that is NaN or beyond the limit
};

// Of a cluster's points with weight.
struct ClusterStats {
  double mass;
  double members;
  double shift;  // squared, of its centre
};

template <class T>
struct UpdateArgs {
  Points<T> points;
  const double* weights;
  const std::int32_t* labels;
  Points<T> centres;
  const T* first_centres;  // which stand for earlier batches
  const double* earlier_masses;
  bool spherical;
  int parts;             // of the points, which are summed apart
  double* partial_sums;  // (parts, centres, columns)
  ClusterStats* partial_stats;
  double* sums;
  ClusterStats* cluster_stats;
  T* moved;
};

constexpr int kTileRows = 128;
constexpr int kMaxTrials = 16;

// One round of greedy k-means++.
template <class T>
struct SeedArgs {
  Points<T> points;
  const double* weights;
  int trials;
  Index round;
  Index* candidates;   // a point for each trial
  Index* best;         // the trial that won the round before
  const T* before;     // (trials, points), of the round before: the squared distance to a seed
  T* closest;          // the same, with this round's candidates
  double* potentials;  // (trials, tiles): the sums of weight * closest
  Index* chosen;       // a point for each round
  std::uint64_t seed;
};

template <class T>
struct DistanceKernels {
  // `result` starts as zero and all ones.
  static void scan_range(const Queue& queue, const Points<T>& points, T limit, RangeScan* result);
  // Of equally near centres, the first wins. `changed` is set if a point with weight moves.
  static void assign(const Queue& queue, const Points<T>& points, const Points<T>& centres,
                     const double* weights, std::int32_t* labels, double* squared, int* changed);
  // exp(squared distance * factor), or without factors the distance in the caller's units.
  static void pairwise(const Queue& queue, const Points<T>& points, const Points<T>& centres,
                       const T* factors, T* out);
};

// Sums each cluster, in an order that never changes, and writes where its centre would move.
template <class T>
void update_centres(const Queue& queue, const UpdateArgs<T>& args);

// Measures the candidates, chooses the best, and draws the next round's.
template <class T>
void run_seed_round(const Queue& queue, const SeedArgs<T>& args);

}  // namespace rnnfast::gpu
