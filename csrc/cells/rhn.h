// The Recurrent Highway Network of Zilly et al. (ICML 2017): `depth` highway layers in each step.
#pragma once

#include "cells/rnn.h"
#include "graph/option_maths.h"

namespace rnnfast {

inline void declare_rhn(Cell& cell) {
  const bool coupled = cell.spec().coupled;
  const Value h = cell.state(StatePart::kH, cell.hidden());

  Value s = h;
  for (int depth = 0; depth < cell.spec().depth; ++depth) {
    std::vector<Gate> gates(coupled ? 2 : 3);  // the candidate H, transform gate T and carry gate C
    for (Gate& gate : gates) gate = cell.gate(cell.hidden());

    const std::string tag = "/_d" + std::to_string(depth);
    if (depth == 0) cell.input_product(gates);
    cell.recurrent_product({s}, gates, {}, tag);
    cell.bias("bias_hh" + tag, gates);

    const Value fresh = cell.stage<Tanh>({cell.sum(gates[0])});
    s = coupled ? cell.stage<CoupledHighway>({fresh, s, cell.sum(gates[1])})
                : cell.stage<Highway>({fresh, s, cell.sum(gates[1]), cell.sum(gates[2])});
  }
  cell.update(h, s);
}

}  // namespace rnnfast
