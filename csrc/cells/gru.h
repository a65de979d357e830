// The GRU of Cho et al. (2014), with the reset gate after the recurrent product or before it.
#pragma once

#include "graph/cell.h"

namespace rnnfast {

// σ(r) * value, where value is U_n h + b_hn (reset after) or h (reset before).
struct GruReset {
  static constexpr std::array kInputs{Keep::kRewritten, Keep::kGiven};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 2>& in) {
    auto& [r, value] = in;
    r = sigmoid(r);
    return r * value;
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 2> backward(const std::array<V, 2>& in, V /*out*/, V d) {
    const auto& [r, value] = in;
    return {d * value * sigmoid_slope(r), d * r};
  }
};

// h' = (1 - z) * tanh(n + recurrent) + z * h
struct GruUpdate {
  static constexpr std::array kInputs{Keep::kRewritten, Keep::kRewritten, Keep::kNothing,
                                      Keep::kGiven};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 4>& in) {
    auto& [z, n, recurrent, h] = in;
    z = sigmoid(z);
    n = tanh(n + recurrent);
    return (1 - z) * n + z * h;
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 4> backward(const std::array<V, 4>& in, V /*out*/, V d) {
    const auto& [z, n, recurrent, h] = in;
    const V d_n = d * (1 - z) * tanh_slope(n);
    return {d * (h - n) * sigmoid_slope(z), d_n, d_n, d * z};
  }
};

inline void declare_gru(Cell& cell) {
  const Index width = cell.hidden();
  const Value h = cell.state(StatePart::kH, width);
  const Gate r = cell.gate(width);
  const Gate z = cell.gate(width);
  const Gate n = cell.gate(width);
  const Gate n_recurrent = cell.gate(width);
  const bool reset_after = cell.spec().reset_after;

  cell.input_product({r, z, n});
  if (reset_after) {
    cell.recurrent_product({h}, {r, z, n_recurrent});
  } else {
    cell.recurrent_product({h}, {r, z}, {0, 3 * width});
  }
  cell.bias("bias_ih", {r, z, n});
  cell.bias("bias_hh", {r, z, n_recurrent});

  const Value update = cell.sum(z);
  Value recurrent = cell.stage<GruReset>({cell.sum(r), reset_after ? cell.sum(n_recurrent) : h});
  if (!reset_after) {
    cell.recurrent_product({recurrent}, {n_recurrent}, {2 * width, 3 * width});
    recurrent = cell.sum(n_recurrent);
  }
  cell.update(h, cell.stage<GruUpdate>({update, cell.sum(n), recurrent, h}));
}

}  // namespace rnnfast
