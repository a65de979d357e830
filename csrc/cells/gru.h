// The GRU of Cho et al. (2014), with the reset gate after the recurrent product or before it.
#pragma once

#include "graph/cell.h"

namespace rnnfast {

inline Symbol declare_gru(Cell& cell) {
  const Index width = cell.hidden();
  const Symbol h = cell.state(kH, width);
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

  const Symbol update = sigmoid(cell.sum(z));
  const Symbol reset = sigmoid(cell.sum(r));
  if (!reset_after) cell.recurrent_product({reset * h}, {n_recurrent}, {2 * width, 3 * width});
  const Symbol recurrent = reset_after ? reset * cell.sum(n_recurrent) : cell.sum(n_recurrent);
  return cell.update(h, blend(h, tanh(cell.sum(n) + recurrent), update));
}

}  // namespace rnnfast
