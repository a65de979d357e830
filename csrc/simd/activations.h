// Vectorised exp, expm1, sigmoid, tanh and relu, accurate to a few units in the last place. All
// propagate NaN.
#pragma once

#include <limits>
#include <numbers>

#include "simd/vec.h"

namespace rnnfast::RNNFAST_TARGET {

// exp(x) = power * (1 + fraction). Keeping the 1 apart lets tanh stay accurate near zero.
template <class T>
struct SplitExp {
  Vec<T> power;
  Vec<T> fraction;
};

constexpr double inverse_factorial(int n) { return n < 2 ? 1 : inverse_factorial(n - 1) / n; }

template <class T>
RNNFAST_INLINE SplitExp<T> split_exp(Vec<T> x) {
  using V = Vec<T>;
  constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;
  constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;
  // Adding this constant leaves round(x / ln 2) + the bias in the low bits, ready to be shifted
  // into the exponent field.
  constexpr T kRounder = T(3ULL << (kMantissaBits - 1)) + kExponentBias;
  // ln 2 is split in two (Cody and Waite). The high part has so few bits that n times it is exact.
  constexpr T kLn2High = 0.693359375;  // NOLINT(modernize-use-std-numbers)
  constexpr T kLn2Low = -2.121944400546905827679e-4;
  // The Taylor series on |r| <= ln(2) / 2 is cut where its terms fall below the rounding error.
  constexpr int kDegree = V::kSingle ? 6 : 13;

  const V rounded = multiply_add(x, T(std::numbers::log2e), kRounder);
  const V n = rounded - kRounder;
  const V r = multiply_add(n, -kLn2Low, multiply_add(n, -kLn2High, x));
  constexpr T kLast = inverse_factorial(kDegree);
  V series = kLast;
  unroll<kDegree - 2>([&](auto term) __attribute__((always_inline)) {
    constexpr T kCoefficient = inverse_factorial(kDegree - 1 - term);
    series = multiply_add(series, r, kCoefficient);
  });
  return {V::from_bits(rounded.bits() << kMantissaBits), multiply_add(r * r, series, r)};
}

// At the low limit the power's exponent field is zero, so the result is exactly 0. At the high
// limit the reciprocal is subnormal, so a sigmoid is flushed to exactly 0.
template <class T>
RNNFAST_INLINE Vec<T> saturating_exp(Vec<T> x) {
  constexpr T kLimit = Vec<T>::kSingle ? 88 : 709;
  const auto [power, fraction] = split_exp(at_least(at_most(x, kLimit), -kLimit));
  return multiply_add(power, fraction, power);
}

// Returns exp(x) - offset, which overflows to infinity just where libm's does. The largest results
// need a power of two that T cannot hold, so a large power is halved and the result doubled.
template <class T>
RNNFAST_INLINE Vec<T> exp_minus(Vec<T> x, T offset) {
  using V = Vec<T>;
  constexpr T kLimit = V::kSingle ? 88 : 709;
  const auto [power, fraction] = split_exp(at_least(at_most(x, kLimit + 1), -kLimit));
  const V factor = if_less(V(kLimit - 1), x, V(2), V(1));
  const V part = V::from_bits(power.bits() - (factor.bits() - V(1).bits()));
  return multiply_add(part, fraction, part - offset) * factor;
}

template <class T>
RNNFAST_INLINE Vec<T> exp(Vec<T> x) {
  return exp_minus(x, T{0});
}

template <class T>
RNNFAST_INLINE Vec<T> expm1(Vec<T> x) {
  return exp_minus(x, T{1});
}

template <class T>
RNNFAST_INLINE Vec<T> sigmoid(Vec<T> x) {
  return 1 / (1 + saturating_exp(0 - x));
}

template <class T>
RNNFAST_INLINE Vec<T> tanh(Vec<T> x) {
  constexpr T kSaturated = 40;
  const auto [power, fraction] = split_exp(at_least(at_most(x + x, kSaturated), -kSaturated));
  const Vec<T> exp_minus_one = multiply_add(power, fraction, power - 1);
  return exp_minus_one / (exp_minus_one + 2);
}

template <class T>
RNNFAST_INLINE Vec<T> relu(Vec<T> x) {
  return at_least(x, 0);
}

}  // namespace rnnfast::RNNFAST_TARGET
