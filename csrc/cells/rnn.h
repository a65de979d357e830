// The simple RNN of order n: h' = act(W x + U_1 h_{t-1} + ... + U_n h_{t-n} + b).
#pragma once

#include <stdexcept>

#include "graph/cell.h"

namespace rnnfast {

inline Opcode nonlinearity_named(const std::string& name) {
  if (name == "tanh") return Opcode::kTanh;
  if (name == "relu") return Opcode::kRelu;
  if (name == "sigmoid") return Opcode::kSigmoid;
  throw std::invalid_argument("unknown nonlinearity '" + name + "'");
}

inline Symbol declare_rnn(Cell& cell) {
  std::vector<Symbol> history(cell.spec().order);  // newest first
  for (Symbol& h : history) h = cell.state(kH, cell.hidden());

  const Gate gate = cell.gate(cell.hidden());
  cell.input_product({gate});
  cell.recurrent_product(history, {gate});
  cell.bias("bias_ih", {gate});
  cell.bias("bias_hh", {gate});
  const Symbol total = cell.sum(gate);

  for (std::size_t age = history.size() - 1; age > 0; --age) {
    cell.set_next(history[age], history[age - 1]);
  }
  return cell.update(history[0], pointwise(nonlinearity_named(cell.spec().nonlinearity), {total}));
}

}  // namespace rnnfast
