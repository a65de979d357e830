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

// A segment is 16 bytes of a vector. These two shuffles are one instruction on every target. The
// first interleaves within each segment, and the second takes the even or the odd segments.
template <int kLanes, int kSegment, int kHalf>
constexpr int interleaved_lane(int lane) {
  return lane % 2 * kLanes + lane / kSegment * kSegment + (kHalf * kSegment + lane % kSegment) / 2;
}

template <int kSegment, int kParity>
constexpr int alternate_segment_lane(int lane) {
  return (lane / kSegment * 2 + kParity) * kSegment + lane % kSegment;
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

// Transposes each square of segments' size in place, and then the arrangement of those squares.
template <class T>
RNNFAST_INLINE void transpose(std::array<Vec<T>, Vec<T>::kLanes>& rows) {
  constexpr int kLanes = Vec<T>::kLanes;
  constexpr int kSegment = 16 / sizeof(T);
  unroll<__builtin_ctz(kSegment)>([&](auto /*round*/) __attribute__((always_inline)) {
    const auto before = rows;
    unroll<kLanes / 2>([&](auto pair) __attribute__((always_inline)) {
      constexpr int kTop = pair / (kSegment / 2) * kSegment + pair % (kSegment / 2);
      const Vec<T> top = before[kTop];
      const Vec<T> bottom = before[kTop + kSegment / 2];
      rows[2 * pair] = shuffle<interleaved_lane<kLanes, kSegment, 0>>(top, bottom);
      rows[2 * pair + 1] = shuffle<interleaved_lane<kLanes, kSegment, 1>>(top, bottom);
    });
  });
  unroll<__builtin_ctz(kLanes / kSegment)>([&](auto /*round*/) __attribute__((always_inline)) {
    const auto before = rows;
    unroll<kLanes / 2>([&](auto pair) __attribute__((always_inline)) {
      constexpr int kTop = pair / kSegment * 2 * kSegment + pair % kSegment;
      const Vec<T> top = before[kTop];
      const Vec<T> bottom = before[(kTop + kSegment) % kLanes];
      rows[pair] = shuffle<alternate_segment_lane<kSegment, 0>>(top, bottom);
      rows[pair + kLanes / 2] = shuffle<alternate_segment_lane<kSegment, 1>>(top, bottom);
    });
  });
}

}  // namespace rnnfast::RNNFAST_TARGET
