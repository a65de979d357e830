// The update step of K-means on the GPU. Each warp scans the labels for its own cluster's points,
// because atomic additions would sum in a different order on every run.
#include <cmath>

#include "cuda/cluster/kernels.h"
#include "cuda/kernels/block.cuh"

namespace rnnfast::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kLaneColumns = 4;
constexpr int kWarpColumns = kLaneColumns * kWarp;

__device__ inline Index warp_number() {
  return Index{block_index()} * (kThreads / kWarp) + warp_index();
}

// Each warp sums one range of points, for one cluster and one tile of columns.
template <class T>
__global__ void __launch_bounds__(kThreads) sum_parts(UpdateArgs<T> args, int column_tiles) {
  const Points<T>& points = args.points;
  const Index slot = warp_number() / column_tiles;
  const Index first_column = warp_number() % column_tiles * kWarpColumns + lane_index();
  const Index part = slot / args.centres.rows;
  const Index centre = slot % args.centres.rows;
  if (part >= args.parts) return;

  std::array<double, kLaneColumns> sums{};
  ClusterStats stats{};
  const Index end = points.rows * (part + 1) / args.parts;
  for (Index first = points.rows * part / args.parts; first < end; first += kWarp) {
    const Index own = first + lane_index();
    unsigned members = __ballot_sync(kWholeWarp, own < end && args.labels[own] == centre);
    for (; members != 0; members &= members - 1) {
      const Index point = first + __ffs(static_cast<int>(members)) - 1;
      const double weight = args.weights[point];
      stats.mass += weight;
      stats.members += weight > 0 ? 1 : 0;
#pragma unroll
      for (int index = 0; index < kLaneColumns; ++index) {
        const Index column = first_column + Index{index} * kWarp;
        if (column >= points.columns) continue;
        sums[index] += weight * points.scale * points.values[point * points.columns + column];
      }
    }
  }
#pragma unroll
  for (int index = 0; index < kLaneColumns; ++index) {
    const Index column = first_column + Index{index} * kWarp;
    if (column < points.columns) args.partial_sums[slot * points.columns + column] = sums[index];
  }
  if (first_column == 0) args.partial_stats[slot] = stats;
}

// Each warp adds up one cluster's partial sums, and computes its new centre.
template <class T>
__global__ void __launch_bounds__(kThreads, 1) move_centres(UpdateArgs<T> args) {
  const Index centre = warp_number();
  const Index count = args.centres.rows;
  if (centre >= count) return;
  const Index columns = args.points.columns;
  const Index begin = centre * columns + lane_index();
  const Index end = (centre + 1) * columns;

  double mass = 0;
  double members = 0;
  for (Index part = lane_index(); part < args.parts; part += kWarp) {
    mass += args.partial_stats[part * count + centre].mass;
    members += args.partial_stats[part * count + centre].members;
  }
  const double earlier = args.earlier_masses[centre];
  mass = warp_sum(mass) + earlier;
  members = warp_sum(members);

  double squared_length = 0;
  for (Index at = begin; at < end; at += kWarp) {
    double sum = earlier * args.first_centres[at];
    for (Index part = 0; part < args.parts; ++part) {
      sum += args.partial_sums[part * count * columns + at];
    }
    args.sums[at] = sum;
    squared_length += sum * sum;
  }
  squared_length = warp_sum(squared_length);

  const double divisor = args.spherical ? std::sqrt(squared_length) / args.points.scale : mass;
  double shift = 0;
  for (Index at = begin; at < end; at += kWarp) {
    const T old = args.centres.values[at];
    const T mean = members > 0 && divisor > 0 ? static_cast<T>(args.sums[at] / divisor) : old;
    const double difference = double{mean} - old;
    shift += difference * difference;
    args.moved[at] = mean;
  }
  shift = warp_sum(shift);
  // All earlier batches together count as one member.
  if (lane_index() == 0)
    args.cluster_stats[centre] = {mass, members + (earlier > 0 ? 1 : 0), shift};
}

}  // namespace

template <class T>
void update_centres(const Queue& queue, const UpdateArgs<T>& args) {
  const auto grid = [](Index warps) { return Grid{ceil_div(warps, kThreads / kWarp), kThreads}; };
  const auto tiles = static_cast<int>(ceil_div(args.points.columns, kWarpColumns));
  launch_kernel(queue, sum_parts<T>, grid(args.parts * args.centres.rows * tiles), args, tiles);
  launch_kernel(queue, move_centres<T>, grid(args.centres.rows), args);
}

template void update_centres(const Queue&, const UpdateArgs<float>&);
template void update_centres(const Queue&, const UpdateArgs<double>&);

}  // namespace rnnfast::gpu
