// The Recurrent Highway Network of Zilly et al. (ICML 2017): `depth` highway layers in each step.
#pragma once

#include "graph/cell.h"

namespace rnnfast {

inline Symbol declare_rhn(Cell& cell) {
  const bool coupled = cell.spec().coupled;
  const Symbol h = cell.state(kH, cell.hidden());

  Symbol s = h;
  for (int depth = 0; depth < cell.spec().depth; ++depth) {
    std::vector<Gate> gates(coupled ? 2 : 3);  // the candidate H, transform gate T and carry gate C
    for (Gate& gate : gates) gate = cell.gate(cell.hidden());

    const std::string tag = "/_d" + std::to_string(depth);
    if (depth == 0) cell.input_product(gates);
    cell.recurrent_product({s}, gates, {}, tag);
    cell.bias("bias_hh" + tag, gates);

    const Symbol fresh = tanh(cell.sum(gates[0]));
    const Symbol transform = sigmoid(cell.sum(gates[1]));
    s = coupled ? blend(fresh, s, transform) : fresh * transform + s * sigmoid(cell.sum(gates[2]));
  }
  return cell.update(h, s);
}

}  // namespace rnnfast
