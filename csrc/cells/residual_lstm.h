// The Residual LSTM of Kim, El-Khamy and Lee (Interspeech 2017), which adds a shortcut from the
// input before the output gate.
#pragma once

#include "cells/lstm.h"

namespace rnnfast {

inline Symbol declare_residual_lstm(Cell& cell) {
  const Index width = lstm_output_width(cell);
  const LstmStep step = begin_lstm(cell, width);
  cell.cells = cell.update(step.c, step.next_c, MaskStream::kZoneoutC);
  const Symbol memory = project(cell, tanh(cell.normalised_cells(step.next_c)));

  if (cell.spec().peephole && cell.spec().proj_size > 0) {
    cell.product("weight_co", {step.next_c}, {step.o});
  } else if (cell.spec().peephole) {
    cell.add_scaled("weight_co", step.next_c, step.o);
  }

  Symbol shortcut = cell.own_x();
  if (shortcut.width() != width) {
    const Gate resized = cell.gate(width);
    cell.product("weight_skip", {shortcut}, {resized});
    shortcut = cell.sum(resized);
  }
  const Symbol output = sigmoid(cell.sum(step.o));
  return cell.update(step.h, output * (memory + shortcut));
}

}  // namespace rnnfast
