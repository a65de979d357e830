// The Residual LSTM of Kim, El-Khamy and Lee (Interspeech 2017), which adds a shortcut from the
// input before the output gate.
#pragma once

#include "cells/lstm.h"
#include "cells/rnn.h"

namespace rnnfast {

// h' = o * (memory + shortcut)
struct ResidualOutput {
  static constexpr std::array kInputs{Keep::kRewritten, Keep::kGiven, Keep::kGiven};
  static constexpr Keep kOutput = Keep::kNothing;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 3>& in) {
    auto& [o, memory, shortcut] = in;
    o = sigmoid(o);
    return o * (memory + shortcut);
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 3> backward(const std::array<V, 3>& in, V /*out*/, V d) {
    const auto& [o, memory, shortcut] = in;
    return {d * (memory + shortcut) * sigmoid_slope(o), d * o, d * o};
  }
};

inline void declare_residual_lstm(Cell& cell) {
  const Index width = lstm_output_width(cell);
  const LstmStep step = begin_lstm(cell, width);
  cell.update(step.c, step.next_c);
  const Value memory = project(cell, cell.stage<Tanh>({cell.normalised_cells(step.next_c)}));

  if (cell.spec().peephole && cell.spec().proj_size > 0) {
    cell.product("weight_co", {step.next_c}, {step.o});
  } else if (cell.spec().peephole) {
    cell.add_scaled("weight_co", step.next_c, step.o);
  }

  Value shortcut = cell.own_x();
  if (cell.width(shortcut) != width) {
    const Gate resized = cell.gate(width);
    cell.product("weight_skip", {shortcut}, {resized});
    shortcut = cell.sum(resized);
  }
  cell.update(step.h, cell.stage<ResidualOutput>({cell.sum(step.o), memory, shortcut}));
}

}  // namespace rnnfast
