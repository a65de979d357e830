// Computes, in registers, the squared distances from a thread block's points to a tile of centres.
//
// The distances are summed from differences. That costs one more instruction a term than |x|^2 - 2
// x.c + |c|^2, but has no cancellation, so nothing needs recomputing.
#pragma once

#include "cuda/cluster/kernels.h"
#include "cuda/kernels/block.cuh"

namespace rnnfast::gpu {

// The threads form a 16 × 16 grid. Each handles 8 consecutive points, and every 16th centre of the
// tile.
template <class T, int kOwnCentres>
class Tile {
 public:
  static constexpr int kSide = 16;
  static constexpr int kThreads = kSide * kSide;
  static constexpr int kOwnRows = kTileRows / kSide;
  static constexpr int kCentres = kSide * kOwnCentres;
  static constexpr int kDepth = 16;
  // The padding avoids shared-memory bank conflicts.
  static constexpr int kPointStride = kTileRows + 4;
  static constexpr int kCentreStride = kCentres + 1;
  static constexpr std::size_t kSharedBytes = sizeof(T) * kDepth * (kPointStride + kCentreStride);

  __device__ explicit Tile(Index number) : first_row_(number * kTileRows) {}

  [[nodiscard]] __device__ Index row(int own) const {
    return first_row_ + Index{thread_index() / kSide} * kOwnRows + own;
  }
  // Returns the index, within the tile, of one of this thread's centres.
  [[nodiscard]] __device__ static int centre(int own) {
    return thread_index() % kSide + own * kSide;
  }

  // Fills `squared`. centre_row(i) gives the row of `centres` for the tile's i-th centre; a row
  // past the last stands for none.
  template <class CentreRow>
  __device__ __forceinline__ void measure(const Points<T>& points, const Points<T>& centres,
                                          CentreRow centre_row) {
    auto* const xs = shared_memory<T>();
    T* const cs = xs + kDepth * kPointStride;
    squared = {};
    for (Index first = 0; first < points.columns; first += kDepth) {
      __syncthreads();
      load_to_shared<kTileRows>(
          points, first, [&](int index) { return first_row_ + index; }, xs, kPointStride);
      load_to_shared<kCentres>(centres, first, centre_row, cs, kCentreStride);
      __syncthreads();
      const auto depth = static_cast<int>(min(Index{kDepth}, points.columns - first));
#pragma unroll 4
      for (int k = 0; k < depth; ++k) {
        add_terms(xs + k * kPointStride + thread_index() / kSide * kOwnRows,
                  cs + k * kCentreStride);
      }
    }
  }

  std::array<std::array<T, kOwnCentres>, kOwnRows> squared;

 private:
  template <int kCount, class RowOf>
  __device__ __forceinline__ static void load_to_shared(const Points<T>& from, Index first,
                                                        RowOf row_of, T* to, int stride) {
    const int k = thread_index() % kDepth;
#pragma unroll
    for (int pass = 0; pass < kCount / kSide; ++pass) {
      const int index = pass * kSide + thread_index() / kDepth;
      const Index row = row_of(index);
      const bool exists = row < from.rows && first + k < from.columns;
      to[k * stride + index] =
          exists ? from.values[row * from.columns + first + k] * from.scale : 0;
    }
  }

  __device__ __forceinline__ void add_terms(const T* xs, const T* cs) {
#pragma unroll
    for (int own = 0; own < kOwnCentres; ++own) {
      const T c = cs[centre(own)];
#pragma unroll
      for (int row = 0; row < kOwnRows; ++row) {
        const T difference = xs[row] - c;
        squared[row][own] += difference * difference;
      }
    }
  }

  Index first_row_;
};

}  // namespace rnnfast::gpu
