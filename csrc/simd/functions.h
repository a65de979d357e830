// Vectorised log, log1p, pow, sin, cos and erf. Special values give what they give in libm, and
// each lane's result depends on that lane alone.
#pragma once

#include "simd/activations.h"
#include "simd/shuffle.h"

namespace rnnfast::RNNFAST_TARGET {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

// Returns the sum of coefficient(k) * x^k, for k below kTerms.
template <int kTerms, auto coefficient, class T>
RNNFAST_INLINE Vec<T> polynomial(Vec<T> x) {
  constexpr T kLast = coefficient(kTerms - 1);
  Vec<T> sum = kLast;
  unroll<kTerms - 1>([&](auto term) __attribute__((always_inline)) {
    constexpr T kCoefficient = coefficient(kTerms - 2 - term);
    sum = multiply_add(sum, x, kCoefficient);
  });
  return sum;
}

// Replaces the result by scalar(lane) in the lanes where `is_rare` is 1. The others hold 0.
template <class T, class Scalar>
RNNFAST_INLINE Vec<T> patch_lanes(Vec<T> result, Vec<T> is_rare, Scalar scalar) {
  if (sum_of_lanes(is_rare) == 0) return result;
  for (int lane = 0; lane < Vec<T>::kLanes; ++lane) {
    if (is_rare.raw[lane] != 0) result.raw[lane] = static_cast<T>(scalar(lane));
  }
  return result;
}

constexpr double atanh_coefficient(int k) { return 1.0 / (2 * k + 1); }
constexpr double sine_coefficient(int k) {
  return (k % 2 == 0 ? 1 : -1) * inverse_factorial(2 * k + 1);
}
constexpr double erf_coefficient(int k) {
  return (k % 2 == 0 ? 2 : -2) * std::numbers::inv_sqrtpi * inverse_factorial(k) / (2 * k + 1);
}
// These are from Abramowitz and Stegun, 7.1.26, whose error is at most 1.5e-7.
constexpr double erfc_coefficient(int k) {
  return std::array{0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429}[k];
}

// x = m * 2^n with m near 1, and log(m) = 2 atanh((m - 1) / (m + 1)). A subnormal x counts as zero.
template <class T>
Vec<T> log(Vec<T> x) {
  using V = Vec<T>;
  using Limits = std::numeric_limits<T>;
  constexpr int kMantissaBits = Limits::digits - 1;
  constexpr T kSmallest = Limits::min();
  constexpr T kNan = Limits::quiet_NaN();
  // An integer in the low bits of this number is added to its value.
  constexpr T kCarrier = T(1ULL << kMantissaBits);
  const auto one = V(1).bits();
  const auto field = (x.bits() + (one - V(T(std::numbers::sqrt2 / 2)).bits())) >> kMantissaBits;
  const V n = V::from_bits(V(kCarrier).bits() | field) - (kCarrier + (Limits::max_exponent - 1));
  const V m = V::from_bits(x.bits() - (field << kMantissaBits) + one);
  const V s = (m - 1) / (m + 1);
  const V series = (s + s) * polynomial<(V::kSingle ? 5 : 11), atanh_coefficient>(s * s);
  const V result = if_less(x, kInfinity<T>, multiply_add(n, T(std::numbers::ln2), series), x);
  return if_less(x, kSmallest, if_less(x, V(0), V(kNan), V(-kInfinity<T>)), result);
}

// The second term restores what rounding 1 + x lost.
template <class T>
RNNFAST_INLINE Vec<T> log1p(Vec<T> x) {
  using V = Vec<T>;
  const V sum = 1 + x;
  const V lost = (x - (sum - 1)) / sum;
  return log(sum) + if_equal(lost, lost, lost, V(0));
}

template <class T>
Vec<T> pow(Vec<T> base, Vec<T> exponent) {
  using V = Vec<T>;
  const V logarithm = exponent * log(base);
  return patch_lanes(exp(logarithm), if_less(magnitude(logarithm), kInfinity<T>, V(0), V(1)),
                     [&](int lane) { return __builtin_pow(base.raw[lane], exponent.raw[lane]); });
}

// sin(x) = ±sin(x - n π), and cos(x) = ±sin(x - (n - 1/2) π), for the n that makes the angle least.
template <bool kCosine, class T>
Vec<T> sine_wave(Vec<T> x) {
  using V = Vec<T>;
  // Up to this limit, n times the first two parts of π is exact or nearly so (Cody and Waite).
  constexpr T kLimit = 4096;
  constexpr double kUnit = V::kSingle ? 0x1p-22 : 0x1p-46;
  constexpr double kHigh = 3.140625;  // NOLINT(modernize-use-std-numbers)
  constexpr double kMiddle = static_cast<Index>((std::numbers::pi - kHigh) / kUnit) * kUnit;
  constexpr double kPiBeyondDouble = 1.2246467991473532e-16;
  constexpr double kLow = (std::numbers::pi - kHigh - kMiddle) + kPiBeyondDouble;
  constexpr T kRounder = T(3ULL << (std::numeric_limits<T>::digits - 2));
  constexpr T kShift = kCosine ? 0.5 : 0;

  const V rounded = multiply_add(x, T(std::numbers::inv_pi), kShift) + kRounder;
  const V n = rounded - kRounder - kShift;
  const V r =
      multiply_add(n, T(-kLow), multiply_add(n, T(-kMiddle), multiply_add(n, T(-kHigh), x)));
  const V sine = r * polynomial<(V::kSingle ? 7 : 12), sine_coefficient>(r * r);
  const V result = V::from_bits(sine.bits() ^ rounded.bits() << (8 * sizeof(T) - 1));
  return patch_lanes(result, if_less(V(kLimit), magnitude(x), V(1), V(0)), [&](int lane) {
    return kCosine ? __builtin_cos(x.raw[lane]) : __builtin_sin(x.raw[lane]);
  });
}

template <class T>
RNNFAST_INLINE Vec<T> sin(Vec<T> x) {
  return sine_wave<false>(x);
}

template <class T>
RNNFAST_INLINE Vec<T> cos(Vec<T> x) {
  return sine_wave<true>(x);
}

// In float64 this calls libm for each lane.
template <class T>
Vec<T> erf(Vec<T> x) {
  using V = Vec<T>;
  if constexpr (V::kSingle) {
    const V square = x * x;
    const V t = 1 / multiply_add(magnitude(x), 0.3275911F, 1);
    const V far = 1 - t * polynomial<5, erfc_coefficient>(t) * saturating_exp(-square);
    return if_less(square, V(1), x * polynomial<11, erf_coefficient>(square),
                   if_less(x, V(0), -far, far));
  } else {
    return patch_lanes(x, V(1), [&](int lane) { return __builtin_erf(x.raw[lane]); });
  }
}

}  // namespace rnnfast::RNNFAST_TARGET
