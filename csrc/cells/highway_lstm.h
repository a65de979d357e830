// The Highway LSTM of Zhang et al. (ICASSP 2016), in which a carry gate adds the cell state of the
// layer below.
#pragma once

#include "cells/lstm.h"

namespace rnnfast {

// c' = σ(gate) * low + c, where `low` is the lower layer's cell state and `c` is the plain LSTM's.
struct HighwayCarry {
  static constexpr std::array kInputs{Keep::kRewritten, Keep::kGiven, Keep::kNothing};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 3>& in) {
    auto& [gate, low, c] = in;
    gate = sigmoid(gate);
    return gate * low + c;
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 3> backward(const std::array<V, 3>& in, V /*out*/, V d) {
    const auto& [gate, low, c] = in;
    return {d * low * sigmoid_slope(gate), d * gate, d};
  }
};

inline void declare_highway_lstm(Cell& cell) {
  LstmStep step = begin_lstm(cell, cell.hidden());
  if (cell.layer() > 0) {
    const Value low = cell.lower_cells();
    const Gate gate = cell.gate(cell.hidden());
    cell.product("weight_xd", {cell.gate_input()}, {gate});
    cell.add_scaled("weight_cd", step.c, gate);
    cell.add_scaled("weight_ld", low, gate);
    cell.bias("bias_d", {gate});
    step.next_c = cell.stage<HighwayCarry>({cell.sum(gate), low, step.next_c});
  }
  end_lstm(cell, step);
}

}  // namespace rnnfast
