// A counter-based random number generator for dropout masks. A mask is a hash of the seed, step,
// row and unit, so it needs no storage and does not depend on the threads, the device or the time
// blocks. rnnfast.reference draws the same numbers.
#pragma once

#include "base/index.h"
#include "base/inline.h"

namespace rnnfast {

constexpr int kRandomBits = 24;

// Derives a new key from `key` and `part`, with the finaliser of SplitMix64 (Steele, Lea and Flood
// 2014).
RNNFAST_INLINE std::uint64_t fold_in(std::uint64_t key, std::uint64_t part) {
  std::uint64_t z = key + (part + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
  return z ^ (z >> 31);
}

// Maps 64 random bits to a uniform double in [0, 1), using the top 53.
RNNFAST_INLINE double unit_interval(std::uint64_t bits) {
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

// Returns the key of one batch row's mask at one step.
RNNFAST_INLINE std::uint64_t row_key(std::uint64_t stream_key, Index step, Index row) {
  return fold_in(fold_in(stream_key, step), row);
}

// A unit is dropped if its draw is below this threshold.
RNNFAST_INLINE std::int32_t drop_threshold(double rate) {
  return static_cast<std::int32_t>(rate * (1 << kRandomBits));
}

// Returns a unit's random number, below 2^kRandomBits. The arithmetic is 32-bit so that it
// vectorises. The multipliers are those of Wellons's lowbias32.
RNNFAST_INLINE std::int32_t draw(std::uint64_t key, std::uint32_t unit) {
  std::uint32_t z = static_cast<std::uint32_t>(key) + unit * 0x9E3779B9U;
  z = ((z ^ (z >> 16)) * 0x7FEB352DU) ^ static_cast<std::uint32_t>(key >> 32);
  z = (z ^ (z >> 15)) * 0x846CA68BU;
  return static_cast<std::int32_t>(z >> (32 - kRandomBits));
}

}  // namespace rnnfast
