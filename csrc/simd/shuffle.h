// Operations across the lanes of a vector: reductions and transposes.
#pragma once

#include "simd/vec.h"

namespace rnnfast::RNNFAST_TARGET {

// Lane i of the result is lane pick(i) of the concatenation of a and b.
template <auto pick, class T>
RNNFAST_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) __attribute__((always_inline)) {
#ifdef __clang__
    return Vec<T>(__builtin_shufflevector(a.raw, b.raw, pick(kLane)...));
#else
    return Vec<T>(__builtin_shuffle(a.raw, b.raw, typename Vec<T>::Bits{pick(kLane)...}));
#endif
  }(std::make_integer_sequence<int, Vec<T>::kLanes>{});
}

template <int kDistance>
constexpr int partner_lane(int lane) {
  return lane ^ kDistance;
}

template <int kLanes, int kHalf>
constexpr int interleaved_lane(int lane) {
  return lane % 2 * kLanes + kHalf * kLanes / 2 + lane / 2;
}

template <class T, int kDistance = Vec<T>::kLanes / 2, class Combine>
RNNFAST_INLINE T reduce(Vec<T> x, Combine combine) {
  if constexpr (kDistance == 0) {
    return x.raw[0];
  } else {
    return reduce<T, kDistance / 2>(combine(x, shuffle<partner_lane<kDistance>>(x, x)), combine);
  }
}

template <class T>
RNNFAST_INLINE T sum_of_lanes(Vec<T> x) {
  return reduce(x, [](Vec<T> a, Vec<T> b) { return a + b; });
}

// Interleaving the top half of the rows with the bottom half, log2(lanes) times, transposes them.
template <class T>
RNNFAST_INLINE void transpose(std::array<Vec<T>, Vec<T>::kLanes>& rows) {
  constexpr int kLanes = Vec<T>::kLanes;
  unroll<__builtin_ctz(kLanes)>([&](auto /*round*/) __attribute__((always_inline)) {
    const auto before = rows;
    unroll<kLanes / 2>([&](auto row) __attribute__((always_inline)) {
      const Vec<T> top = before[row];
      const Vec<T> bottom = before[row + kLanes / 2];
      rows[2 * row] = shuffle<interleaved_lane<kLanes, 0>>(top, bottom);
      rows[2 * row + 1] = shuffle<interleaved_lane<kLanes, 1>>(top, bottom);
    });
  });
}

}  // namespace rnnfast::RNNFAST_TARGET
