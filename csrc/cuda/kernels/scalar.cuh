// The value type that pointwise maths takes on a GPU: one float for each thread.
#pragma once

#include <cmath>

#include "base/inline.h"

namespace rnnfast::gpu {

struct Scalar {
  float raw;

  Scalar() = default;
  // The conversion is implicit, so that pointwise maths can mix values and literals.
  RNNFAST_INLINE Scalar(float value) : raw(value) {}  // NOLINT(misc-explicit-constructor)

  RNNFAST_INLINE friend Scalar operator+(Scalar a, Scalar b) { return a.raw + b.raw; }
  RNNFAST_INLINE friend Scalar operator-(Scalar a, Scalar b) { return a.raw - b.raw; }
  RNNFAST_INLINE friend Scalar operator*(Scalar a, Scalar b) { return a.raw * b.raw; }
  RNNFAST_INLINE friend Scalar operator/(Scalar a, Scalar b) { return a.raw / b.raw; }

  // All four functions propagate NaN, as on the CPU.
  RNNFAST_INLINE friend Scalar sigmoid(Scalar x) { return 1 / (1 + expf(-x.raw)); }
  RNNFAST_INLINE friend Scalar tanh(Scalar x) { return tanhf(x.raw); }
  RNNFAST_INLINE friend Scalar relu(Scalar x) { return x.raw < 0 ? 0 : x.raw; }
  RNNFAST_INLINE friend Scalar where_positive(Scalar test, Scalar value) {
    return test.raw <= 0 ? 0 : value.raw;
  }
};

}  // namespace rnnfast::gpu
