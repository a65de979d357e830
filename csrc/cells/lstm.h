// The LSTM as in torch.nn, with the peepholes and projection of Sak, Senior and Beaufays (2014).
// The Highway and Residual LSTMs are built from the same pieces.
#pragma once

#include "graph/cell.h"

namespace rnnfast {

struct LstmStep {
  Symbol h;
  Symbol c;
  Symbol next_c;
  // The output gate is not summed yet, because its peephole reads the new c.
  Gate o;
};

inline Index lstm_output_width(const Cell& cell) {
  return cell.spec().proj_size > 0 ? cell.spec().proj_size : cell.hidden();
}

// Declares the state, the four gates and the new c.
inline LstmStep begin_lstm(Cell& cell, Index output_gate_width) {
  const Symbol h = cell.state(kH, lstm_output_width(cell));
  const Symbol c = cell.state(kC, cell.hidden());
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
  const Symbol input = sigmoid(cell.sum(i));
  const Symbol forget = sigmoid(cell.sum(f));
  const Symbol candidate = tanh(cell.sum(g));
  return {h, c, forget * c + input * candidate, o};
}

inline Symbol project(Cell& cell, Symbol value) {
  if (cell.spec().proj_size == 0) return value;
  const Gate projected = cell.gate(cell.spec().proj_size);
  cell.product("weight_hr", {value}, {projected});
  return cell.sum(projected);
}

// Declares the output gate and the new state.
inline Symbol end_lstm(Cell& cell, const LstmStep& step) {
  cell.cells = cell.update(step.c, step.next_c, MaskStream::kZoneoutC);
  if (cell.spec().peephole) cell.add_scaled("weight_co", step.next_c, step.o);
  const Symbol output = sigmoid(cell.sum(step.o));
  return cell.update(step.h, project(cell, output * tanh(cell.normalised_cells(step.next_c))));
}

inline Symbol declare_lstm(Cell& cell) { return end_lstm(cell, begin_lstm(cell, cell.hidden())); }

}  // namespace rnnfast
