// The CUDA kernels that check the points' range, find nearest centres and evaluate the Gaussian
// kernel. The argmin is in the same kernel as the distances, so no points × centres array is
// written. Unlike on the CPU, no distance is skipped.
#include <cmath>
#include <limits>

#include "cuda/cluster/tile.cuh"

namespace rnnfast::gpu {
namespace {

template <class T>
using WideTile = Tile<T, 4>;

constexpr int kThreads = WideTile<float>::kThreads;

template <class T>
__global__ void __launch_bounds__(kThreads)
    scan_values(const T* values, Index count, T limit, RangeScan* result) {
  T largest = 0;
  Index first_beyond = count;
  for (Index at = Index{block_index()} * kThreads + thread_index(); at < count;
       at += Index{gridDim.x} * kThreads) {
    const T magnitude = std::abs(values[at]);
    if (magnitude > largest) largest = magnitude;
    if (!(magnitude <= limit)) first_beyond = min(first_beyond, at);
  }
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    largest = max(largest, __shfl_xor_sync(kWholeWarp, largest, distance));
  }
  // Non-negative doubles have the same order as their bits, so an integer atomicMax works.
  if (lane_index() == 0) atomicMax(&result->largest_bits, __double_as_longlong(largest));
  if (first_beyond < count) atomicMin(&result->first_beyond, first_beyond);
}

template <int kLanes, class T>
__device__ __forceinline__ void keep_nearest_of_lanes(T& least, int& nearest) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    const T other = __shfl_xor_sync(kWholeWarp, least, distance);
    const int centre = __shfl_xor_sync(kWholeWarp, nearest, distance);
    if (other > least || (other == least && centre > nearest)) continue;
    least = other;
    nearest = centre;
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    assign_points(Points<T> points, Points<T> centres, const double* weights, std::int32_t* labels,
                  double* squared, int* changed) {
  using Own = WideTile<T>;
  Own tile(block_index());
  std::array<T, Own::kOwnRows> least;
  std::array<int, Own::kOwnRows> nearest{};
#pragma unroll
  for (int row = 0; row < Own::kOwnRows; ++row) least[row] = std::numeric_limits<T>::infinity();

  for (int first = 0; first < centres.rows; first += Own::kCentres) {
    tile.measure(points, centres, [&](int index) { return first + index; });
#pragma unroll
    for (int own = 0; own < Own::kCentres / Own::kSide; ++own) {
      const int centre = first + Own::centre(own);
#pragma unroll
      for (int row = 0; row < Own::kOwnRows; ++row) {
        if (centre >= centres.rows || !(tile.squared[row][own] < least[row])) continue;
        least[row] = tile.squared[row][own];
        nearest[row] = centre;
      }
    }
  }

  // Each lane writes one row. It selects that by value, as an index would put the arrays in memory.
  const int own_row = Own::centre(0);
  T own_least = 0;
  int own_nearest = 0;
#pragma unroll
  for (int row = 0; row < Own::kOwnRows; ++row) {
    T row_least = least[row];
    int row_nearest = nearest[row];
    keep_nearest_of_lanes<Own::kSide>(row_least, row_nearest);
    own_least = row == own_row ? row_least : own_least;
    own_nearest = row == own_row ? row_nearest : own_nearest;
  }
  const Index point = tile.row(own_row);
  if (own_row >= Own::kOwnRows || point >= points.rows) return;
  if (changed != nullptr && labels[point] != own_nearest && weights[point] > 0) *changed = 1;
  labels[point] = own_nearest;
  squared[point] = own_least;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    fill_pairwise(Points<T> points, Points<T> centres, int centre_tiles, const T* factors, T* out) {
  using Own = WideTile<T>;
  Own tile(block_index() / centre_tiles);
  const int first = block_index() % centre_tiles * Own::kCentres;
  tile.measure(points, centres, [&](int index) { return first + index; });
  const T inverse_scale = 1 / points.scale;
#pragma unroll
  for (int own = 0; own < Own::kCentres / Own::kSide; ++own) {
    const int centre = first + Own::centre(own);
#pragma unroll
    for (int row = 0; row < Own::kOwnRows; ++row) {
      if (centre >= centres.rows || tile.row(row) >= points.rows) continue;
      const T squared = tile.squared[row][own];
      out[tile.row(row) * centres.rows + centre] = factors != nullptr
                                                       ? std::exp(squared * factors[centre])
                                                       : std::sqrt(squared) * inverse_scale;
    }
  }
}

}  // namespace

template <class T>
void DistanceKernels<T>::scan_range(const Queue& queue, const Points<T>& points, T limit,
                                    RangeScan* result) {
  const Index count = points.rows * points.columns;
  const Index blocks = std::min(ceil_div(count, kThreads), Index{queue.limits.multiprocessors} * 8);
  launch_kernel(queue, scan_values<T>, {blocks, kThreads}, points.values, count, limit, result);
}

template <class T>
void DistanceKernels<T>::assign(const Queue& queue, const Points<T>& points,
                                const Points<T>& centres, const double* weights,
                                std::int32_t* labels, double* squared, int* changed) {
  const Grid grid{ceil_div(points.rows, kTileRows), kThreads, WideTile<T>::kSharedBytes};
  launch_kernel(queue, assign_points<T>, grid, points, centres, weights, labels, squared, changed);
}

template <class T>
void DistanceKernels<T>::pairwise(const Queue& queue, const Points<T>& points,
                                  const Points<T>& centres, const T* factors, T* out) {
  const auto tiles = static_cast<int>(ceil_div(centres.rows, WideTile<T>::kCentres));
  const Grid grid{ceil_div(points.rows, kTileRows) * tiles, kThreads, WideTile<T>::kSharedBytes};
  launch_kernel(queue, fill_pairwise<T>, grid, points, centres, tiles, factors, out);
}

template struct DistanceKernels<float>;
template struct DistanceKernels<double>;

}  // namespace rnnfast::gpu
