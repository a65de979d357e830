// Computes layer norm's statistics, with one warp for each row. The sums are in double, in which
// the square of a float cannot overflow.
#pragma once

#include <cmath>

#include "cuda/kernels/chunk.cuh"

namespace rnnfast::gpu {

template <class Term>
__device__ __forceinline__ double mean_over_parts(const Statistics& statistics, Term term) {
  double sum = 0;
  int count = 0;
  for (int index = 0; index < statistics.part_count; ++index) {
    const Statistics::PartViews& part = statistics.parts[index];
    for (int column = lane_index(); column < part.width; column += kWarp) sum += term(part, column);
    count += part.width;
  }
  return warp_sum(sum) / count;
}

// Every thread block of a team repeats this computation, which costs less than another barrier.
__device__ __forceinline__ void compute_statistics(const ChunkContext& chunk,
                                                   const Statistics& statistics) {
  using PartViews = Statistics::PartViews;
  const bool backward = statistics.backward;
  for (int row = warp_index(); row < chunk.rows; row += warp_count()) {
    const auto value = [&](const PartViews& part, int column) {
      const double given = *chunk.at(part.values, row, column);
      return backward ? given * part.gain.data[column] : given;
    };
    const double mean = mean_over_parts(statistics, value);
    const double second = mean_over_parts(statistics, [&](const PartViews& part, int column) {
      const double x = value(part, column);
      return backward ? x * *chunk.at(part.normalised, row, column) : (x - mean) * (x - mean);
    });
    if (lane_index() != 0) continue;
    float* const result = chunk.results() + statistics.result + 2 * Index{row};
    result[0] = static_cast<float>(mean);
    result[1] = backward ? static_cast<float>(second)
                         : static_cast<float>(1 / std::sqrt(second + kNormEpsilon<double>));
    if (!backward && chunk.rank == 0) *chunk.at(statistics.scale, row) = result[1];
  }
}

}  // namespace rnnfast::gpu
