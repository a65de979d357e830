// Dropout masks are a hash of their position. They need no storage, and do not depend on the
// threads, the device or how time is cut up. rnnfast.reference draws the same numbers.
#pragma once

#include "base/index.h"
#include "base/inline.h"

namespace rnnfast {

constexpr int kRandomBits = 24;

// The finaliser of SplitMix64 (Steele, Lea and Flood 2014), applied to key + part.
RNNFAST_INLINE std::uint64_t fold_in(std::uint64_t key, std::uint64_t part) {
  std::uint64_t z = key + (part + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
  return z ^ (z >> 31);
}

// Uniform on [0, 1).
RNNFAST_INLINE double unit_interval(std::uint64_t bits) {
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

// The key of one row's mask at one step.
RNNFAST_INLINE std::uint64_t row_key(std::uint64_t stream_key, Index step, Index row) {
  return fold_in(fold_in(stream_key, step), row);
}

// A unit is dropped if its draw is below this.
RNNFAST_INLINE std::int32_t drop_threshold(double rate) {
  return static_cast<std::int32_t>(rate * (1 << kRandomBits));
}

// A number below 2^kRandomBits. 32-bit steps, so that it vectorises; the multipliers are those of
// Wellons's lowbias32.
RNNFAST_INLINE std::int32_t draw(std::uint64_t key, std::uint32_t unit) {
  std::uint32_t z = static_cast<std::uint32_t>(key) + unit * 0x9E3779B9U;
  z = ((z ^ (z >> 16)) * 0x7FEB352DU) ^ static_cast<std::uint32_t>(key >> 32);
  z = (z ^ (z >> 15)) * 0x846CA68BU;
  return static_cast<std::int32_t>(z >> (32 - kRandomBits));
}

}  // namespace rnnfast
