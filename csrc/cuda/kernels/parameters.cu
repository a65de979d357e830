#include "cuda/kernels/parameters.h"

#include "base/random.h"
#include "cuda/kernels/block.cuh"

namespace rnnfast::gpu {
namespace {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kWarp;

// Each thread block sums 32 columns. Its warps split the rows, and their sums are added in a fixed
// order.
__global__ void __launch_bounds__(kThreads)
    sum_columns(const ColumnSum* sums, int tiles, Index rows) {
  const ColumnSum job = sums[block_index() / tiles];
  const int column = block_index() % tiles * kWarp + lane_index();
  float sum = 0;
  if (column < job.width) {
#pragma unroll 8
    for (Index row = warp_index(); row < rows; row += kWarps) {
      const float factor =
          job.factor.data == nullptr ? 1 : job.factor.data[row * job.factor.stride + column];
      sum = fmaf(job.rows.data[row * job.rows.stride + column], factor, sum);
    }
  }
  auto* const partial = shared_memory<float>();
  partial[thread_index()] = sum;
  __syncthreads();
  if (warp_index() != 0 || column >= job.width) return;
  for (int warp = 1; warp < kWarps; ++warp) sum += partial[warp * kWarp + lane_index()];
  job.to[column] += sum;
}

__global__ void __launch_bounds__(kThreads)
    drop_rows(const float* from, Index width, std::uint64_t stream_key, std::int32_t threshold,
              float kept, float* to) {
  const std::uint64_t key = row_key(stream_key, 0, block_index());
  for (Index column = thread_index(); column < width; column += kThreads) {
    const Index at = block_index() * width + column;
    to[at] = from[at] * (draw(key, static_cast<std::uint32_t>(column)) < threshold ? 0 : kept);
  }
}

}  // namespace

void add_column_sums(const Queue& queue, const ColumnSum* sums, Index count, Index widest,
                     Index rows) {
  const auto tiles = static_cast<int>(ceil_div(widest, kWarp));
  launch_kernel(queue, sum_columns, {count * tiles, kThreads, kThreads * sizeof(float)}, sums,
                tiles, rows);
}

void drop(const Queue& queue, const float* from, Index rows, Index width, const Mask& mask,
          std::uint64_t seed, float* to) {
  launch_kernel(queue, drop_rows, {rows, kThreads}, from, width, fold_in(seed, mask.stream),
                drop_threshold(mask.rate), static_cast<float>(mask.kept), to);
}

}  // namespace rnnfast::gpu
