// The SIMD vector type of the target being compiled. RNNFAST_TARGET names a namespace for each
// target, so that the linker cannot substitute one target's inline functions for another's.
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "base/index.h"
#include "base/inline.h"

#ifdef __x86_64__
// GCC 12 warns about its own intrinsics' deliberately undefined operands.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace rnnfast::RNNFAST_TARGET {

#ifdef __AVX512F__
constexpr int kVectorBytes = 64;
constexpr int kRegisters = 32;
#define RNNFAST_X86(name) _mm512_##name
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
constexpr int kRegisters = 16;
#define RNNFAST_X86(name) _mm256_##name
#elif defined(__x86_64__)
constexpr int kVectorBytes = 16;
constexpr int kRegisters = 16;
#define RNNFAST_X86(name) _mm_##name
#else
constexpr int kVectorBytes = 16;
constexpr int kRegisters = 32;
#endif

template <class T>
struct Register {
  using Raw [[gnu::vector_size(kVectorBytes)]] = T;
  using Unaligned [[gnu::vector_size(kVectorBytes), gnu::aligned(sizeof(T))]] = T;
};

template <class T>
struct Vec {
  static constexpr int kLanes = kVectorBytes / sizeof(T);
  static constexpr bool kSingle = std::is_same_v<T, float>;
  using Raw = typename Register<T>::Raw;
  using Bits = typename Register<std::conditional_t<kSingle, std::uint32_t, std::uint64_t>>::Raw;
  using Unaligned = typename Register<T>::Unaligned;

  Raw raw;

  Vec() = default;
  // The conversions are implicit, so that pointwise maths can mix vectors and literals.
  RNNFAST_INLINE Vec(Raw lanes) : raw(lanes) {}        // NOLINT(misc-explicit-constructor)
  RNNFAST_INLINE Vec(T value) : raw(value - Raw{}) {}  // NOLINT(misc-explicit-constructor)

  RNNFAST_INLINE static Vec load(const T* from) {
    return Raw(*reinterpret_cast<const Unaligned*>(from));
  }
  RNNFAST_INLINE void store(T* to) const { *reinterpret_cast<Unaligned*>(to) = raw; }

  // Reads only the first `count` elements, and sets the other lanes to `fill`.
  RNNFAST_INLINE static Vec load_first(const T* from, Index count, T fill = 0) {
    Vec result(fill);
#ifdef __AVX512F__
    if constexpr (kSingle) result = _mm512_mask_loadu_ps(result.raw, (1U << count) - 1, from);
    if constexpr (!kSingle) result = _mm512_mask_loadu_pd(result.raw, (1U << count) - 1, from);
#else
    for (int lane = 0; lane < count; ++lane) result.raw[lane] = from[lane];
#endif
    return result;
  }
  RNNFAST_INLINE void store_first(T* to, Index count) const {
#ifdef __AVX512F__
    if constexpr (kSingle) _mm512_mask_storeu_ps(to, (1U << count) - 1, raw);
    if constexpr (!kSingle) _mm512_mask_storeu_pd(to, (1U << count) - 1, raw);
#else
    for (int lane = 0; lane < count; ++lane) to[lane] = raw[lane];
#endif
  }

  RNNFAST_INLINE friend Vec operator-(Vec a) { return Raw(-a.raw); }
  RNNFAST_INLINE friend Vec operator+(Vec a, Vec b) { return a.raw + b.raw; }
  RNNFAST_INLINE friend Vec operator-(Vec a, Vec b) { return a.raw - b.raw; }
  RNNFAST_INLINE friend Vec operator*(Vec a, Vec b) { return a.raw * b.raw; }
  RNNFAST_INLINE friend Vec operator/(Vec a, Vec b) { return a.raw / b.raw; }

  // Returns a * b + c, fused where the target can. The compiler is told never to fuse by itself, so
  // that every loop rounds alike.
  RNNFAST_INLINE friend Vec multiply_add(Vec a, Vec b, Vec c) {
#ifdef __FMA__
    if constexpr (kSingle) return RNNFAST_X86(fmadd_ps)(a.raw, b.raw, c.raw);
    if constexpr (!kSingle) return RNNFAST_X86(fmadd_pd)(a.raw, b.raw, c.raw);
#elif defined(__aarch64__)
    if constexpr (kSingle) return vfmaq_f32(c.raw, a.raw, b.raw);
    if constexpr (!kSingle) return vfmaq_f64(c.raw, a.raw, b.raw);
#else
    return a * b + c;
#endif
  }

  // Both clamps propagate a NaN in `x`.
  RNNFAST_INLINE friend Vec at_most(Vec x, Vec limit) {
#ifdef RNNFAST_X86
    if constexpr (kSingle) return RNNFAST_X86(min_ps)(limit.raw, x.raw);
#endif
    return Raw(limit.raw < x.raw ? limit.raw : x.raw);
  }
  RNNFAST_INLINE friend Vec at_least(Vec x, Vec limit) {
#ifdef RNNFAST_X86
    if constexpr (kSingle) return RNNFAST_X86(max_ps)(limit.raw, x.raw);
#endif
    return Raw(limit.raw > x.raw ? limit.raw : x.raw);
  }

  // These return x in the lanes where a and b compare so, and y in the others.
  RNNFAST_INLINE friend Vec if_less(Vec a, Vec b, Vec x, Vec y) {
    return Raw(a.raw < b.raw ? x.raw : y.raw);
  }
  RNNFAST_INLINE friend Vec if_at_most(Vec a, Vec b, Vec x, Vec y) {
    return Raw(a.raw <= b.raw ? x.raw : y.raw);
  }
  RNNFAST_INLINE friend Vec if_equal(Vec a, Vec b, Vec x, Vec y) {
    return Raw(a.raw == b.raw ? x.raw : y.raw);
  }

  // Returns a bit for each lane in which a <= b.
  RNNFAST_INLINE friend unsigned lanes_at_most(Vec a, Vec b) {
#ifdef __AVX512F__
    if constexpr (kSingle) return _mm512_cmp_ps_mask(a.raw, b.raw, _CMP_LE_OQ);
    if constexpr (!kSingle) return _mm512_cmp_pd_mask(a.raw, b.raw, _CMP_LE_OQ);
#elif defined(RNNFAST_X86)
    if constexpr (kSingle) return RNNFAST_X86(movemask_ps)(__builtin_bit_cast(Raw, a.raw <= b.raw));
    if constexpr (!kSingle)
      return RNNFAST_X86(movemask_pd)(__builtin_bit_cast(Raw, a.raw <= b.raw));
#else
    unsigned lanes = 0;
    for (int lane = 0; lane < kLanes; ++lane)
      lanes |= (a.raw[lane] <= b.raw[lane] ? 1U : 0U) << lane;
    return lanes;
#endif
  }

  [[nodiscard]] RNNFAST_INLINE Bits bits() const { return __builtin_bit_cast(Bits, raw); }
  RNNFAST_INLINE static Vec from_bits(Bits bits) { return __builtin_bit_cast(Raw, bits); }
  RNNFAST_INLINE friend Vec magnitude(Vec x) { return from_bits(x.bits() & ~Vec(T(-0.0)).bits()); }

  RNNFAST_INLINE friend Vec square_root(Vec x) {
#ifdef RNNFAST_X86
    if constexpr (kSingle) return RNNFAST_X86(sqrt_ps)(x.raw);
    if constexpr (!kSingle) return RNNFAST_X86(sqrt_pd)(x.raw);
#else
    for (int lane = 0; lane < kLanes; ++lane) x.raw[lane] = __builtin_sqrt(x.raw[lane]);
    return x;
#endif
  }
};

// Prefetches from[offset], which need not be a valid address.
template <class T>
RNNFAST_INLINE void prefetch(const T* from, Index offset) {
  const auto address = reinterpret_cast<std::uintptr_t>(from) + offset * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

RNNFAST_INLINE void prefetch_to_l2(std::uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// Calls body(0), body(1), ... with compile-time constants, so that arrays of vectors stay in
// registers.
template <int kCount, class Body>
RNNFAST_INLINE void unroll(Body body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) __attribute__((always_inline)) {
    (body(std::integral_constant<int, kIndex>{}), ...);
  }(std::make_integer_sequence<int, kCount>{});
}

// Calls body(load, store) for each vector of a row, the partial last one included.
template <class T, class Body>
RNNFAST_INLINE void for_each_vector(Index count, Body body) {
  using V = Vec<T>;
  Index index = 0;
  for (; index + V::kLanes <= count; index += V::kLanes) {
    body([=](const T* row, T /*fill*/ = 0) { return V::load(row + index); },
         [=](T* row, V value) { value.store(row + index); });
  }
  if (const Index rest = count - index; rest > 0) {
    body([=](const T* row, T fill = 0) { return V::load_first(row + index, rest, fill); },
         [=](T* row, V value) { value.store_first(row + index, rest); });
  }
}

}  // namespace rnnfast::RNNFAST_TARGET
