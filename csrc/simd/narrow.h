// Conversions and dot products for bfloat16 and int8, packed two or four to each 32-bit lane.
//
// The native dot products use inline assembly, not intrinsics. They then need no compiler flag, so
// the compiler cannot emit these instructions elsewhere, and only the dispatcher decides whether
// they run.
#pragma once

#include "simd/vec.h"

namespace rnnfast::RNNFAST_TARGET {

using Words = Register<std::uint32_t>::Raw;
using Integers = Register<std::int32_t>::Raw;

template <class To, class From>
RNNFAST_INLINE To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

RNNFAST_INLINE Words words_of(Vec<float> x) { return bits_as<Words>(x.raw); }
RNNFAST_INLINE Vec<float> floats_of(Words x) { return bits_as<Vec<float>::Raw>(x); }

// The word is copied as an integer, because float arithmetic would flush one that looks subnormal.
RNNFAST_INLINE Words broadcast_word(const float* from) {
  std::uint32_t word = 0;
  __builtin_memcpy(&word, from, sizeof(word));
  return word + Words{};
}

// Rounds to nearest, with ties to even. NaN stays NaN.
RNNFAST_INLINE Words round_to_bfloat16(Vec<float> x) {
  const Words bits = words_of(x);
  const auto is_nan = bits_as<Words>(x.raw != x.raw);  // NOLINT(misc-redundant-expression)
  return ((bits + 0x7FFF + (bits >> 16 & 1)) | is_nan) & 0xFFFF0000;
}

#ifdef __AVX512F__
// Converts to bfloat16 the values of `first`, followed by those of `second`.
RNNFAST_INLINE Words native_bfloat16_pairs(Vec<float> first, Vec<float> second) {
  Words pairs;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(first.raw), "v"(second.raw));
  return pairs;
}

RNNFAST_INLINE Vec<float> native_bfloat16_dot(Vec<float> sum, Words a, Words b) {
  asm("vdpbf16ps %1, %2, %0" : "+v"(sum.raw) : "v"(a), "v"(b));
  return sum;
}
#endif

// Packs four integers from -127 to 127 into each lane, as bytes with kShift added.
template <int kShift>
RNNFAST_INLINE Words pack_bytes(const std::array<Words, 4>& levels) {
  Words bytes{};
  unroll<4>([&](auto part) { bytes |= ((levels[part] + kShift) & 0xFF) << 8 * part; });
  return bytes;
}

#ifdef RNNFAST_X86
// Without VNNI, x86 multiplies exactly only in 16 bits. Each half of a lane holds two values, as
// a = a1 - 256 a0 on the left and b = b0 + 256 b1 on the right. Then a b1 + a0 b = a0 b0 + a1 b1,
// so only one value of each half has to be unpacked.
RNNFAST_INLINE Words pack_left(const std::array<Words, 4>& a) {
  return ((a[1] - (a[0] << 8)) & 0xFFFF) | (a[3] - (a[2] << 8)) << 16;
}
RNNFAST_INLINE Words pack_right(const std::array<Words, 4>& b) {
  return ((b[0] + (b[1] << 8)) & 0xFFFF) | (b[2] + (b[3] << 8)) << 16;
}
#else
constexpr auto pack_left = pack_bytes<0>;
constexpr auto pack_right = pack_bytes<0>;
#endif

// Adds to each lane of `sum` the dot product of its values in `pack_left` and `pack_right`.
RNNFAST_INLINE Words int8_dot(Words sum, Words a, Words b) {
#ifdef RNNFAST_X86
  using Native = Register<long long>::Raw;  // NOLINT(google-runtime-int): as the intrinsics'
  // This divides each half by 256, and rounds to nearest.
  const auto high = [](Words x) {
#ifdef __AVX2__
    return RNNFAST_X86(mulhrs_epi16)(bits_as<Native>(x), RNNFAST_X86(set1_epi16)(128));
#else
    return bits_as<Native>((bits_as<Register<std::int16_t>::Raw>(x) + 128) >> 8);
#endif
  };
  return sum + bits_as<Words>(RNNFAST_X86(madd_epi16)(bits_as<Native>(a), high(b))) -
         bits_as<Words>(RNNFAST_X86(madd_epi16)(high(a), bits_as<Native>(b)));
#elif defined(__aarch64__)
  const auto x = bits_as<int8x16_t>(a);
  const auto y = bits_as<int8x16_t>(b);
  const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y));
  return bits_as<Words>(vpadalq_s16(bits_as<int32x4_t>(sum), pairs));
#else
  unroll<4>([&](auto byte) {
    const auto widen = [&](Words x) { return bits_as<Integers>(x << 8 * byte) >> 24; };
    sum += bits_as<Words>(widen(a) * widen(b));
  });
  return sum;
#endif
}

#if defined(__AVX2__) || defined(__aarch64__)
#define RNNFAST_NATIVE_INT8
// VNNI reads the bytes of `b` as unsigned, so they are stored with 128 added.
#ifdef __AVX2__
constexpr int kNativeInt8Shift = 128;
#else
constexpr int kNativeInt8Shift = 0;
#endif

RNNFAST_INLINE Words native_int8_dot(Words sum, Words a, Words b) {
#ifdef __AVX512F__
  asm("vpdpbusd %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__AVX2__)
  asm("%{vex%} vpdpbusd %1, %2, %0" : "+x"(sum) : "x"(a), "x"(b));
#elif defined(__ARM_FEATURE_DOTPROD)
  sum = bits_as<Words>(
      vdotq_s32(bits_as<int32x4_t>(sum), bits_as<int8x16_t>(a), bits_as<int8x16_t>(b)));
#else
  asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#endif
  return sum;
}
#endif

}  // namespace rnnfast::RNNFAST_TARGET
