// The Highway LSTM of Zhang et al. (ICASSP 2016), in which a carry gate adds the cell state of the
// layer below.
#pragma once

#include "cells/lstm.h"

namespace rnnfast {

inline Symbol declare_highway_lstm(Cell& cell) {
  LstmStep step = begin_lstm(cell, cell.hidden());
  if (cell.layer() > 0) {
    const Symbol low = cell.lower_cells();
    const Gate gate = cell.gate(cell.hidden());
    cell.product("weight_xd", {cell.gate_input()}, {gate});
    cell.add_scaled("weight_cd", step.c, gate);
    cell.add_scaled("weight_ld", low, gate);
    cell.bias("bias_d", {gate});
    step.next_c = sigmoid(cell.sum(gate)) * low + step.next_c;
  }
  return end_lstm(cell, step);
}

}  // namespace rnnfast
