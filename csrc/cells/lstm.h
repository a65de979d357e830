// The LSTM as in torch.nn, with the peepholes and projection of Sak, Senior and Beaufays (2014).
// The Highway and Residual LSTMs are built from the same pieces.
#pragma once

#include "graph/cell.h"

namespace rnnfast {

// c' = f * c + i * g
struct LstmMemory {
  static constexpr std::array kInputs{Keep::kRewritten, Keep::kRewritten, Keep::kRewritten,
                                      Keep::kGiven};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 4>& in) {
    auto& [i, f, g, c] = in;
    i = sigmoid(i);
    f = sigmoid(f);
    g = tanh(g);
    return f * c + i * g;
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 4> backward(const std::array<V, 4>& in, V /*out*/, V d) {
    const auto& [i, f, g, c] = in;
    return {d * g * sigmoid_slope(i), d * c * sigmoid_slope(f), d * i * tanh_slope(g), d * f};
  }
};

// h' = o * tanh(c'). BPTT recomputes the tanh, which costs less than saving it.
struct LstmOutput {
  static constexpr std::array kInputs{Keep::kRewritten, Keep::kGiven};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 2>& in) {
    auto& [o, c] = in;
    o = sigmoid(o);
    return o * tanh(c);
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 2> backward(const std::array<V, 2>& in, V /*out*/, V d) {
    const auto& [o, c] = in;
    const V squashed = tanh(c);
    return {d * squashed * sigmoid_slope(o), d * o * tanh_slope(squashed)};
  }
};

struct LstmStep {
  Value h;
  Value c;
  Value next_c;
  // The output gate is not summed yet, because its peephole reads the new c.
  Gate o;
};

inline Index lstm_output_width(const Cell& cell) {
  return cell.spec().proj_size > 0 ? cell.spec().proj_size : cell.hidden();
}

// Declares the state, the four gates and the new c.
inline LstmStep begin_lstm(Cell& cell, Index output_gate_width) {
  const Value h = cell.state(StatePart::kH, lstm_output_width(cell));
  const Value c = cell.state(StatePart::kC, cell.hidden());
  const Gate i = cell.gate(cell.hidden());
  const Gate f = cell.gate(cell.hidden());
  const Gate g = cell.gate(cell.hidden());
  const Gate o = cell.gate(output_gate_width);

  cell.input_product({i, f, g, o});
  cell.recurrent_product({h}, {i, f, g, o});
  cell.bias("bias_ih", {i, f, g, o});
  cell.bias("bias_hh", {i, f, g, o});
  if (cell.spec().peephole) {
    cell.add_scaled("weight_ci", c, i);
    cell.add_scaled("weight_cf", c, f);
  }
  return {h, c, cell.stage<LstmMemory>({cell.sum(i), cell.sum(f), cell.sum(g), c}), o};
}

inline Value project(Cell& cell, Value value) {
  if (cell.spec().proj_size == 0) return value;
  const Gate projected = cell.gate(cell.spec().proj_size);
  cell.product("weight_hr", {value}, {projected});
  return cell.sum(projected);
}

// Declares the output gate and the new state.
inline void end_lstm(Cell& cell, const LstmStep& step) {
  cell.update(step.c, step.next_c);
  if (cell.spec().peephole) cell.add_scaled("weight_co", step.next_c, step.o);
  const Value gated =
      cell.stage<LstmOutput>({cell.sum(step.o), cell.normalised_cells(step.next_c)});
  cell.update(step.h, project(cell, gated));
}

inline void declare_lstm(Cell& cell) { end_lstm(cell, begin_lstm(cell, cell.hidden())); }

}  // namespace rnnfast
