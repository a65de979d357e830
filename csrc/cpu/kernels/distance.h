// The kernels that K-means and the Gaussian kernel need besides GEMM.
#pragma once

#include <limits>

#include "cpu/kernels/gemm.h"
#include "cpu/kernels/kernels.h"
#include "simd/activations.h"
#include "simd/shuffle.h"

namespace rnnfast::RNNFAST_TARGET {

template <class T>
RNNFAST_INLINE T least_of_lanes(Vec<T> x) {
  return reduce(x, [](Vec<T> a, Vec<T> b) { return at_most(a, b); });
}

// Absolute values are compared as integers, whose order is the same and puts NaN above infinity.
template <class T>
T largest_magnitude(const T* values, Index count) {
  using Bits = std::conditional_t<Vec<T>::kSingle, std::int32_t, std::int64_t>;
  constexpr Bits kUnsigned = std::numeric_limits<Bits>::max();
  Bits largest = 0;
  for (Index index = 0; index < count; ++index) {
    const Bits magnitude = __builtin_bit_cast(Bits, values[index]) & kUnsigned;
    largest = magnitude > largest ? magnitude : largest;
  }
  return __builtin_bit_cast(T, largest);
}

template <class T>
void centre_rows(Matrix<const T> from, const Index* rows, Index count, Index columns, T scale,
                 const T* origin, Matrix<T> to, T* squared_norms) {
  for (Index index = 0; index < count; ++index) {
    const T* const source = from.data + rows[index] * from.stride;
    if (constexpr Index kPrefetchDistance = 16; index + kPrefetchDistance < count) {
      prefetch(from.data, rows[index + kPrefetchDistance] * from.stride);
      prefetch(from.data, rows[index + kPrefetchDistance] * from.stride + columns - 1);
    }
    T* target = to.data + index * to.stride;
    Vec<T> sum = 0;
    for_each_vector<T>(columns, [&](auto load, auto) {
      const Vec<T> centred = load(source) * scale - load(origin);
      centred.store(target);
      target += Vec<T>::kLanes;
      sum = multiply_add(centred, centred, sum);
    });
    squared_norms[index] = sum_of_lanes(sum);
  }
}

template <class T>
void widen_uint8(const std::uint8_t* from, Index count, T* to) {
  for (Index index = 0; index < count; ++index) to[index] = from[index];
}

// The cases are selected by masks, so that the loop vectorises.
template <class T>
void widen_float16(const std::uint16_t* bits, Index count, T* to) {
  for (Index index = 0; index < count; ++index) {
    const std::int32_t magnitude = bits[index] & 0x7FFF;
    const std::int32_t is_special = -static_cast<std::int32_t>(magnitude >= 0x7C00);
    const std::int32_t is_subnormal = -static_cast<std::int32_t>(magnitude < 0x400);
    const std::int32_t normal = ((magnitude << 13) + (112 << 23)) | (is_special & 0x7F800000);
    const auto small = __builtin_bit_cast(std::int32_t, static_cast<float>(magnitude) * 0x1p-24F);
    const std::int32_t sign = (bits[index] & 0x8000) << 16;
    to[index] = __builtin_bit_cast(float, (small & is_subnormal) | (normal & ~is_subnormal) | sign);
  }
}

template <class T>
Index list_at_most(const T* values, Index count, T limit, std::int32_t* indices) {
  Index found = 0;
  for (Index first = 0; first < count; first += Vec<T>::kLanes) {
    for (unsigned lanes = lanes_at_most(Vec<T>::load(values + first), limit); lanes != 0;
         lanes &= lanes - 1) {
      indices[found++] = static_cast<std::int32_t>(first + __builtin_ctz(lanes));
    }
  }
  return found;
}

template <int kPanels, class T>
RNNFAST_INLINE void sparse_tile(SparseRow<T> row, T scale, Matrix<const T> panels, const T* addend,
                                T* out) {
  using V = Vec<T>;
  constexpr int kVectors = kPanels * kPanelVectors;
  std::array<V, kVectors> sums;
  unroll<kVectors>([&](auto v) __attribute__((always_inline)) { sums[v] = 0; });
  for (Index entry = 0; entry < row.size; ++entry) {
    const T* const line = panels.data + row.columns[entry] * kPanel<T>;
    const V value = row.values[entry] * scale;
    unroll<kVectors>([&](auto v) __attribute__((always_inline)) {
      const T* const at = line + v / kPanelVectors * panels.stride + v % kPanelVectors * V::kLanes;
      sums[v] = multiply_add(value, V::load(at), sums[v]);
    });
  }
  unroll<kVectors>([&](auto v) __attribute__((always_inline)) {
    (sums[v] + V::load(addend + v * V::kLanes)).store(out + v * V::kLanes);
  });
}

template <class T>
void sparse_gemv(SparseRow<T> row, T scale, Matrix<const T> panels, Index count, const T* addend,
                 T* out) {
  constexpr int kWide = kPanelVectors > 2 ? 2 : 4;
  for (Index panel = 0; panel < count;) {
    const Matrix<const T> rest{panels.data + panel * panels.stride, panels.stride};
    const Index column = panel * kPanel<T>;
    const bool wide = panel + kWide <= count;
    wide ? sparse_tile<kWide>(row, scale, rest, addend + column, out + column)
         : sparse_tile<1>(row, scale, rest, addend + column, out + column);
    panel += wide ? kWide : 1;
  }
}

template <class T>
void rank_rows(Matrix<const T> scores, Index rows, Index columns, Ranking<T>* rankings) {
  using V = Vec<T>;
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  V lanes;
  unroll<V::kLanes>([&](auto lane) { lanes.raw[int{lane}] = lane; });
  for (Index row = 0; row < rows; ++row) {
    const T* const values = scores.data + row * scores.stride;
    V least = V::load(values);
    V second = kInfinity;
    V where = lanes;
    V here = lanes;
    for (Index column = V::kLanes; column < columns; column += V::kLanes) {
      const V score = V::load(values + column);
      here = here + V::kLanes;
      where.raw = score.raw < least.raw ? here.raw : where.raw;
      second = at_most(second, at_least(score, least));
      least = at_most(least, score);
    }
    const T best = least_of_lanes(least);
    const T index = least_of_lanes(V(least.raw == best ? where.raw : V(kInfinity).raw));
    rankings[row] = {best, least_of_lanes(V(where.raw == index ? second.raw : least.raw)),
                     static_cast<std::int32_t>(index)};
  }
}

// A vector of points, with the two least scores that each has seen.
template <class T>
struct LaneRanking {
  Vec<T> least = std::numeric_limits<T>::infinity();
  Vec<T> second = std::numeric_limits<T>::infinity();
  Vec<T> index = 0;

  RNNFAST_INLINE void add(Vec<T> score, Vec<T> centre) {
    index.raw = score.raw < least.raw ? centre.raw : index.raw;
    second = at_most(second, at_least(score, least));
    least = at_most(least, score);
  }
};

template <class T>
void nearest_of_lanes(const T* points, Index columns, T scale, const T* origin,
                      Matrix<const T> panels, const T* norms, Index count, T* found) {
  using V = Vec<T>;
  constexpr int kCentres = 4;
  constexpr Index kRows = kNarrowRows<T>;
  const T rounding = 2 * std::numeric_limits<T>::epsilon() * static_cast<T>(columns + 16);
  for (Index lane = 0; lane < kRows; lane += 2 * V::kLanes) {
    std::array<std::array<V, 2>, kMaxNarrowColumns> centred;
    std::array<V, 2> norm{0, 0};
    for (Index column = 0; column < columns; ++column) {
      unroll<2>([&](auto half) __attribute__((always_inline)) {
        const V x =
            V::load(points + column * kRows + lane + half * V::kLanes) * scale - origin[column];
        centred[column][half] = x;
        norm[half] = multiply_add(x, x, norm[half]);
      });
    }
    std::array<LaneRanking<T>, 2> ranking;
    // The padding's norms are infinite, so the last group may run past `count`.
    for (Index first = 0; first < count; first += kCentres) {
      const T* const packed = panels.data + first / kPanel<T> * panels.stride + first % kPanel<T>;
      std::array<V, std::size_t{2} * kCentres> scores;
      unroll<2 * kCentres>(
          [&](auto i) __attribute__((always_inline)) { scores[i] = norms[first + i / 2]; });
      for (Index column = 0; column < columns; ++column) {
        unroll<2 * kCentres>([&](auto i) __attribute__((always_inline)) {
          scores[i] = multiply_add(centred[column][i % 2], V(packed[column * kPanel<T> + i / 2]),
                                   scores[i]);
        });
      }
      const V base = static_cast<T>(first);
      unroll<2 * kCentres>([&](auto i) __attribute__((always_inline)) {
        constexpr int kOffset = i / 2;
        ranking[i % 2].add(scores[i], base + static_cast<T>(kOffset));
      });
    }
    unroll<2>([&](auto half) __attribute__((always_inline)) {
      const V least = ranking[half].least + norm[half];
      const V second = ranking[half].second + norm[half];
      T* const to = found + lane + half * V::kLanes;
      ranking[half].index.store(to);
      square_root(relu(least + (norm[half] + magnitude(least)) * rounding)).store(to + kRows);
      square_root(relu(second * (1 - rounding) - norm[half] * rounding)).store(to + 2 * kRows);
    });
  }
}

template <class T>
T squared_distance(const T* point, T scale, const T* centre, Index count) {
  using V = Vec<T>;
  // Four sums hide the latency of the multiply-adds.
  std::array<V, 4> sums{0, 0, 0, 0};
  for (; count >= 4 * V::kLanes; count -= 4 * V::kLanes) {
    unroll<4>([&](auto i) __attribute__((always_inline)) {
      const V difference = V::load(point) * scale - V::load(centre);
      sums[i] = multiply_add(difference, difference, sums[i]);
      point += V::kLanes;
      centre += V::kLanes;
    });
  }
  V sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  for_each_vector<T>(count, [&](auto load, auto) {
    const V difference = load(point) * scale - load(centre);
    sum = multiply_add(difference, difference, sum);
  });
  return sum_of_lanes(sum);
}

template <class T>
void add_in_double(const T* values, double factor, Index count, double* sums) {
  for (Index index = 0; index < count; ++index) sums[index] += factor * values[index];
}

template <class T>
T shift_row(T* row, Index columns, T shift) {
  Vec<T> least = std::numeric_limits<T>::infinity();
  for (Index column = 0; column < columns; column += Vec<T>::kLanes) {
    const Vec<T> shifted = Vec<T>::load(row + column) + shift;
    shifted.store(row + column);
    least = at_most(least, shifted);
  }
  return least_of_lanes(least);
}

template <class T>
T weighted_gain(const T* before, const T* weights, Matrix<const T> after, Index count) {
  using V = Vec<T>;
  V sum = 0;
  for (Index index = 0; index < count * kPanel<T>; index += V::kLanes) {
    const V now = V::load(after.data + index / kPanel<T> * after.stride + index % kPanel<T>);
    sum = multiply_add(V::load(weights + index), relu(V::load(before + index) - now), sum);
  }
  return sum_of_lanes(sum);
}

template <class T>
void gaussians(const T* squared, const T* factors, Index count, T* out) {
  for_each_vector<T>(count, [&](auto load, auto store) {
    store(out, saturating_exp(load(squared) * load(factors)));
  });
}

template <class T>
void square_roots(const T* squared, T factor, Index count, T* out) {
  for_each_vector<T>(
      count, [&](auto load, auto store) { store(out, square_root(load(squared)) * factor); });
}

template <class T>
constexpr DistanceKernels<T> kDistanceTable{
    .largest_magnitude = largest_magnitude<T>,
    .centre_rows = centre_rows<T>,
    .widen_uint8 = widen_uint8<T>,
    .widen_float16 = widen_float16<T>,
    .list_at_most = list_at_most<T>,
    .sparse_gemv = sparse_gemv<T>,
    .rank_rows = rank_rows<T>,
    .nearest_of_lanes = nearest_of_lanes<T>,
    .squared_distance = squared_distance<T>,
    .add_in_double = add_in_double<T>,
    .shift_row = shift_row<T>,
    .weighted_gain = weighted_gain<T>,
    .gaussians = gaussians<T>,
    .square_roots = square_roots<T>,
};

}  // namespace rnnfast::RNNFAST_TARGET
