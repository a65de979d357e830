// The interface to the CUDA kernels of K-means and the Gaussian kernel. All pointers are to GPU
// memory, which must stay valid until the queued work is done.
#pragma once

#include "cuda/runtime.h"

namespace rnnfast::gpu {

// A dense, contiguous (rows, columns) matrix.
template <class T>
struct Points {
  const T* values;
  Index rows;
  int columns;
  T scale = 1;  // a power of two that multiplies every value as it is read; see `scale_for`
};

struct RangeScan {
  unsigned long long largest_bits;  // the bits of the largest absolute value, as a double
  unsigned long long first_beyond;  // the index of the first value that is NaN or beyond the limit
};

// A cluster's totals over its points of nonzero weight.
struct ClusterStats {
  double mass;
  double members;
  double shift;  // the squared distance that the centre moves
};

template <class T>
struct UpdateArgs {
  Points<T> points;
  const double* weights;       // (points)
  const std::int32_t* labels;  // (points)
  Points<T> centres;
  const T* first_centres;        // (centres, columns): the means of the earlier batches
  const double* earlier_masses;  // (centres)
  bool spherical;
  int parts;                    // the number of ranges of points that are summed separately
  double* partial_sums;         // (parts, centres, columns)
  ClusterStats* partial_stats;  // (parts, centres)
  double* sums;                 // (centres, columns)
  ClusterStats* cluster_stats;  // (centres)
  T* moved;                     // (centres, columns): the new centres
};

constexpr int kTileRows = 128;
constexpr int kMaxTrials = 16;

// The arrays of one round of greedy k-means++, which chooses one seed.
template <class T>
struct SeedArgs {
  Points<T> points;
  const double* weights;
  int trials;
  Index round;
  Index* candidates;  // (trials): each trial's point
  Index* best;        // the trial that won the previous round
  // Both are (trials, points): each point's squared distance to its nearest seed, if that trial's
  // candidate is added. `before` is from the previous round, and `closest` from this one.
  const T* before;
  T* closest;
  double* potentials;  // (trials, tiles): the sums of weight * closest
  Index* chosen;       // (rounds): each round's seed
  std::uint64_t seed;
};

template <class T>
struct DistanceKernels {
  // Initialise `result` to {0, all bits set} first.
  static void scan_range(const Queue& queue, const Points<T>& points, T limit, RangeScan* result);
  // Writes each point's label and squared distance. A tie goes to the centre with the lowest index.
  // Unless `changed` is null, it is set to 1 if a point of nonzero weight changes cluster.
  static void assign(const Queue& queue, const Points<T>& points, const Points<T>& centres,
                     const double* weights, std::int32_t* labels, double* squared, int* changed);
  // Writes exp(squared distance * factor) to `out`, which is (points, centres). If `factors` is
  // null, writes the distance in the caller's units instead.
  static void pairwise(const Queue& queue, const Points<T>& points, const Points<T>& centres,
                       const T* factors, T* out);
};

// Sums each cluster in a fixed order, and writes the new centres to `args.moved`.
template <class T>
void update_centres(const Queue& queue, const UpdateArgs<T>& args);

// Scores the candidates, chooses the best, and draws the candidates of the next round.
template <class T>
void run_seed_round(const Queue& queue, const SeedArgs<T>& args);

}  // namespace rnnfast::gpu
