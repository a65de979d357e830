// The value type that the cells' maths takes on a GPU: one thread's number.
#pragma once

#include <cmath>

#include "base/inline.h"

namespace rnnfast::gpu {

struct Scalar {
  float raw;

  Scalar() = default;
  // Implicit, so that the cells' maths can mix values and numbers.
  RNNFAST_INLINE Scalar(float value) : raw(value) {}  // NOLINT(misc-explicit-constructor)

  RNNFAST_INLINE friend Scalar operator+(Scalar a, Scalar b) { return a.raw + b.raw; }
  RNNFAST_INLINE friend Scalar operator-(Scalar a, Scalar b) { return a.raw - b.raw; }
  RNNFAST_INLINE friend Scalar operator*(Scalar a, Scalar b) { return a.raw * b.raw; }
  RNNFAST_INLINE friend Scalar operator/(Scalar a, Scalar b) { return a.raw / b.raw; }

  // NaN comes through all four, as on the CPU.
  RNNFAST_INLINE friend Scalar sigmoid(Scalar x) { return 1 / (1 + expf(-x.raw)); }
  RNNFAST_INLINE friend Scalar tanh(Scalar x) { return tanhf(x.raw); }
  RNNFAST_INLINE friend Scalar relu(Scalar x) { return x.raw < 0 ? 0 : x.raw; }
  RNNFAST_INLINE friend Scalar where_positive(Scalar test, Scalar value) {
    return test.raw <= 0 ? 0 : value.raw;
  }
};

}  // namespace rnnfast::gpu
