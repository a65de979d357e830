// The pointwise stages that any cell may need: copies, peepholes, dropout, resets, zoneout and
// skips.
#pragma once

#include "graph/maths.h"

namespace rnnfast {

struct Copy {
  static constexpr std::array kInputs{Keep::kNothing};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 1>& in) {
    return in[0];
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 1> backward(const std::array<V, 1>& /*in*/, V /*out*/, V d) {
    return {d};
  }
};

struct Add {
  static constexpr std::array kInputs{Keep::kNothing, Keep::kNothing};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 2>& in) {
    return in[0] + in[1];
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 2> backward(const std::array<V, 2>& /*in*/, V /*out*/, V d) {
    return {d, d};
  }
};

// A peephole connection: gate + weight * value.
struct AddScaled {
  static constexpr std::array kInputs{Keep::kNothing, Keep::kGiven, Keep::kGiven};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 3>& in) {
    const auto& [gate, weight, value] = in;
    return gate + weight * value;
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 3> backward(const std::array<V, 3>& in, V /*out*/, V d) {
    const auto& [gate, weight, value] = in;
    return {d, d * value, d * weight};
  }
};

struct Dropout {
  static constexpr std::array kInputs{Keep::kNothing, Keep::kGiven};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 2>& in) {
    const auto& [value, mask] = in;
    return value * mask;
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 2> backward(const std::array<V, 2>& in, V /*out*/, V d) {
    const auto& [value, mask] = in;
    return {d * mask, 0};
  }
};

// Zeroes the state at a reset. It selects instead of multiplying, so that a reset also clears a
// NaN.
struct Reset {
  static constexpr std::array kInputs{Keep::kNothing, Keep::kGiven};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 2>& in) {
    const auto& [state, not_reset] = in;
    return where_positive(not_reset, state);
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 2> backward(const std::array<V, 2>& in, V /*out*/, V d) {
    const auto& [state, not_reset] = in;
    return {where_positive(not_reset, d), 0};
  }
};

// Mixes the previous and next state. The next state's `share` is 0 or 1 in training, and its
// expectation in inference.
struct Zoneout {
  static constexpr std::array kInputs{Keep::kNothing, Keep::kNothing, Keep::kGiven};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 3>& in) {
    const auto& [previous, next, share] = in;
    return (1 - share) * previous + share * next;
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 3> backward(const std::array<V, 3>& in, V /*out*/, V d) {
    const auto& [previous, next, share] = in;
    return {d * (1 - share), d * share, 0};
  }
};

// fresh * T + carried * (1 - T), for the highway skip and for each depth of an RHN.
struct CoupledHighway {
  static constexpr std::array kInputs{Keep::kGiven, Keep::kGiven, Keep::kRewritten};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 3>& in) {
    auto& [fresh, carried, t] = in;
    t = sigmoid(t);
    return fresh * t + carried * (1 - t);
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 3> backward(const std::array<V, 3>& in, V /*out*/, V d) {
    const auto& [fresh, carried, t] = in;
    return {d * t, d * (1 - t), d * (fresh - carried) * sigmoid_slope(t)};
  }
};

// fresh * T + carried * C
struct Highway {
  static constexpr std::array kInputs{Keep::kGiven, Keep::kGiven, Keep::kRewritten,
                                      Keep::kRewritten};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 4>& in) {
    auto& [fresh, carried, t, c] = in;
    t = sigmoid(t);
    c = sigmoid(c);
    return fresh * t + carried * c;
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 4> backward(const std::array<V, 4>& in, V /*out*/, V d) {
    const auto& [fresh, carried, t, c] = in;
    return {d * t, d * c, d * fresh * sigmoid_slope(t), d * carried * sigmoid_slope(c)};
  }
};

}  // namespace rnnfast
