// The interface of a stage: a pointwise node of a graph. Every device runs the same definitions.
//
// A stage maps a few values of one width to one value of that width, elementwise:
//
//   struct Example {
//     static constexpr std::array kInputs{Keep::kRewritten, Keep::kGiven};
//     static constexpr Keep kOutput = Keep::kNothing;
//     template <class V> static V forward(std::array<V, 2>& in);
//     template <class V> static std::array<V, 2> backward(const std::array<V, 2>& in, V out, V d);
//   };
//
// `backward` returns the gradient of each input, given the output's gradient `d`. It may read only
// what kInputs and kOutput keep. V is a SIMD vector or one GPU thread's scalar: it has the
// arithmetic operators, converts from a number, and brings sigmoid, tanh, relu and where_positive.
#pragma once

#include <array>
#include <cstdint>

#include "base/index.h"
#include "base/inline.h"

namespace rnnfast {

constexpr int kMaxStageInputs = 6;

// Says what BPTT needs saved of a stage's input or output.
enum class Keep : std::uint8_t {
  kNothing,
  kGiven,      // the value itself
  kRewritten,  // what `forward` wrote over it, such as an activated gate; for gates only
};

// These give an activation's derivative from its output y.
template <class V>
RNNFAST_INLINE V sigmoid_slope(V y) {
  return y * (1 - y);
}

template <class V>
RNNFAST_INLINE V tanh_slope(V y) {
  return 1 - y * y;
}

}  // namespace rnnfast
