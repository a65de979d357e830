// Greedy k-means++ (Arthur and Vassilvitskii 2007). The GPU draws the candidates itself, so the
// host never waits between rounds.
#include "base/random.h"
#include "cuda/cluster/tile.cuh"

namespace rnnfast::gpu {
namespace {

template <class T>
using NarrowTile = Tile<T, 1>;

constexpr int kThreads = NarrowTile<float>::kThreads;
static_assert(NarrowTile<float>::kCentres == kMaxTrials);

template <class T>
__global__ void __launch_bounds__(kThreads) measure_candidates(SeedArgs<T> args) {
  using Own = NarrowTile<T>;
  const Index rows = args.points.rows;
  Own tile(block_index());
  tile.measure(args.points, args.points,
               [&](int trial) { return trial < args.trials ? args.candidates[trial] : rows; });

  const int trial = Own::centre(0);
  double potential = 0;
#pragma unroll
  for (int own = 0; own < Own::kOwnRows; ++own) {
    const Index point = tile.row(own);
    if (trial >= args.trials || point >= rows) continue;
    T closest = tile.squared[own][0];
    if (args.round > 0) closest = min(closest, args.before[*args.best * rows + point]);
    args.closest[trial * rows + point] = closest;
    potential += args.weights[point] * closest;
  }

  auto* const parts = shared_memory<double>();
  __syncthreads();
  parts[thread_index()] = potential;
  __syncthreads();
  if (thread_index() >= args.trials) return;
  for (int other = 1; other < Own::kSide; ++other) potential += parts[other * Own::kSide + trial];
  args.potentials[Index{gridDim.x} * trial + block_index()] = potential;
}

// Returns the first index at which the running sum of mass(index) exceeds `target`, and subtracts
// the mass before that index from `target`. Rounding never selects an index of zero mass. All lanes
// of the warp must call this.
template <class Mass>
__device__ Index find(Index begin, Index end, double& target, Mass mass) {
  while (end - begin > 1) {
    const Index span = ceil_div(end - begin, kWarp);
    const Index first = begin + lane_index() * span;
    double own = 0;
    for (Index index = first; index < min(first + span, end); ++index) own += mass(index);
    double running = 0;
    double passed = 0;
    int found = 0;
    for (int lane = 0; lane < kWarp; ++lane) {
      const double part = __shfl_sync(kWholeWarp, own, lane);
      if (part > 0 && running <= target) {
        found = lane;
        passed = running;
      }
      running += part;
    }
    target -= passed;
    begin += found * span;
    end = min(end, begin + span);
  }
  return begin;
}

// This kernel runs as one thread block, with a warp for each trial.
template <class T>
__global__ void __launch_bounds__(kMaxTrials* kWarp) choose_and_draw(SeedArgs<T> args) {
  const int trial = warp_index();
  const Index rows = args.points.rows;
  const Index tiles = ceil_div(rows, kTileRows);
  auto* const totals = shared_memory<double>();
  double total = 0;
  for (Index tile = lane_index(); tile < tiles; tile += kWarp) {
    total += args.potentials[trial * tiles + tile];
  }
  total = warp_sum(total);
  if (lane_index() == 0) totals[trial] = total;
  __syncthreads();

  int best = 0;
  for (int other = 1; other < args.trials; ++other)
    best = totals[other] < totals[best] ? other : best;
  if (thread_index() == 0) {
    args.chosen[args.round] = args.candidates[best];
    *args.best = best;
  }
  __syncthreads();

  const std::uint64_t bits = fold_in(args.seed, args.round * kMaxTrials + trial);
  double target = unit_interval(bits) * totals[best];
  const Index first = kTileRows * find(0, tiles, target, [&](Index tile) {
                        return args.potentials[best * tiles + tile];
                      });
  const Index point = find(first, min(first + kTileRows, rows), target, [&](Index index) {
    return args.weights[index] * args.closest[best * rows + index];
  });
  // Once every point of nonzero weight has been chosen, the remaining seeds repeat the first.
  if (lane_index() == 0) args.candidates[trial] = totals[best] > 0 ? point : args.chosen[0];
}

}  // namespace

template <class T>
void run_seed_round(const Queue& queue, const SeedArgs<T>& args) {
  static_assert(NarrowTile<T>::kSharedBytes >= kThreads * sizeof(double));
  const Grid tiles{ceil_div(args.points.rows, kTileRows), kThreads, NarrowTile<T>::kSharedBytes};
  launch_kernel(queue, measure_candidates<T>, tiles, args);
  launch_kernel(queue, choose_and_draw<T>, {1, args.trials * kWarp, args.trials * sizeof(double)},
                args);
}

template void run_seed_round(const Queue&, const SeedArgs<float>&);
template void run_seed_round(const Queue&, const SeedArgs<double>&);

}  // namespace rnnfast::gpu
