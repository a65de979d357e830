// The value type that pointwise maths takes on a GPU: one float for each thread.
#pragma once

#include <cmath>
#include <numbers>

#include "base/inline.h"

namespace rnnfast::gpu {

// Returns sin(x + 2 π turns). CUDA's own sinf would make the interpreter use local memory, for its
// reduction of huge angles. This one reduces in double, which is accurate up to about 1e9.
RNNFAST_INLINE float shifted_sine(float x, double turns) {
  const double half_turns = x * std::numbers::inv_pi + 2 * turns;
  const double nearest = rint(half_turns);
  const auto angle = static_cast<float>((half_turns - nearest) * std::numbers::pi);
  float series = 1;
#pragma unroll
  for (int n = 12; n > 0; n -= 2) {
    series = 1 - series * angle * angle * (1 / static_cast<float>(n * (n + 1)));
  }
  return rint(nearest / 2) * 2 == nearest ? angle * series : -angle * series;
}

struct Scalar {
  float raw;

  Scalar() = default;
  // The conversion is implicit, so that pointwise maths can mix values and literals.
  RNNFAST_INLINE Scalar(float value) : raw(value) {}  // NOLINT(misc-explicit-constructor)

  RNNFAST_INLINE friend Scalar operator+(Scalar a, Scalar b) { return a.raw + b.raw; }
  RNNFAST_INLINE friend Scalar operator-(Scalar a, Scalar b) { return a.raw - b.raw; }
  RNNFAST_INLINE friend Scalar operator*(Scalar a, Scalar b) { return a.raw * b.raw; }
  RNNFAST_INLINE friend Scalar operator/(Scalar a, Scalar b) { return a.raw / b.raw; }

  RNNFAST_INLINE friend Scalar operator-(Scalar a) { return -a.raw; }

  RNNFAST_INLINE friend Scalar if_less(Scalar a, Scalar b, Scalar x, Scalar y) {
    return a.raw < b.raw ? x : y;
  }
  RNNFAST_INLINE friend Scalar if_at_most(Scalar a, Scalar b, Scalar x, Scalar y) {
    return a.raw <= b.raw ? x : y;
  }
  RNNFAST_INLINE friend Scalar if_equal(Scalar a, Scalar b, Scalar x, Scalar y) {
    return a.raw == b.raw ? x : y;
  }

  // These propagate NaN, as on the CPU.
  RNNFAST_INLINE friend Scalar magnitude(Scalar x) { return fabsf(x.raw); }
  RNNFAST_INLINE friend Scalar relu(Scalar x) { return x.raw < 0 ? 0 : x.raw; }
  RNNFAST_INLINE friend Scalar pow(Scalar x, Scalar y) { return powf(x.raw, y.raw); }
  RNNFAST_INLINE friend Scalar square_root(Scalar x) { return sqrtf(x.raw); }
  RNNFAST_INLINE friend Scalar exp(Scalar x) { return expf(x.raw); }
  RNNFAST_INLINE friend Scalar expm1(Scalar x) { return expm1f(x.raw); }
  RNNFAST_INLINE friend Scalar log(Scalar x) { return logf(x.raw); }
  RNNFAST_INLINE friend Scalar log1p(Scalar x) { return log1pf(x.raw); }
  RNNFAST_INLINE friend Scalar sin(Scalar x) { return shifted_sine(x.raw, 0); }
  RNNFAST_INLINE friend Scalar cos(Scalar x) { return shifted_sine(x.raw, 0.25); }
  RNNFAST_INLINE friend Scalar erf(Scalar x) { return erff(x.raw); }
  RNNFAST_INLINE friend Scalar tanh(Scalar x) { return tanhf(x.raw); }
  RNNFAST_INLINE friend Scalar sigmoid(Scalar x) { return 1 / (1 + expf(-x.raw)); }
};

}  // namespace rnnfast::gpu
