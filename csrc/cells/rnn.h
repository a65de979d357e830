// The simple RNN of order n: h' = act(W x + U_1 h_{t-1} + ... + U_n h_{t-n} + b).
#pragma once

#include <stdexcept>

#include "graph/cell.h"

namespace rnnfast {

enum class Nonlinearity : std::uint8_t { kTanh, kRelu, kSigmoid };

template <Nonlinearity kKind>
struct Activation {
  static constexpr std::array kInputs{Keep::kNothing};
  static constexpr Keep kOutput = Keep::kGiven;

  template <class V>
  RNNFAST_INLINE static V forward(std::array<V, 1>& in) {
    if constexpr (kKind == Nonlinearity::kTanh) return tanh(in[0]);
    if constexpr (kKind == Nonlinearity::kRelu) return relu(in[0]);
    return sigmoid(in[0]);
  }
  template <class V>
  RNNFAST_INLINE static std::array<V, 1> backward(const std::array<V, 1>& /*in*/, V out, V d) {
    if constexpr (kKind == Nonlinearity::kTanh) return {d * tanh_slope(out)};
    if constexpr (kKind == Nonlinearity::kRelu) return {where_positive(out, d)};
    return {d * sigmoid_slope(out)};
  }
};

using Tanh = Activation<Nonlinearity::kTanh>;
using Relu = Activation<Nonlinearity::kRelu>;
using Sigmoid = Activation<Nonlinearity::kSigmoid>;

inline Value activate(Cell& cell, Value value) {
  const std::string& name = cell.spec().nonlinearity;
  if (name == "tanh") return cell.stage<Tanh>({value});
  if (name == "relu") return cell.stage<Relu>({value});
  if (name == "sigmoid") return cell.stage<Sigmoid>({value});
  throw std::invalid_argument("unknown nonlinearity '" + name + "'");
}

inline void declare_rnn(Cell& cell) {
  std::vector<Value> history(cell.spec().order);  // newest first
  for (Value& h : history) h = cell.state(StatePart::kH, cell.hidden());

  const Gate gate = cell.gate(cell.hidden());
  cell.input_product({gate});
  cell.recurrent_product(history, {gate});
  cell.bias("bias_ih", {gate});
  cell.bias("bias_hh", {gate});
  const Value total = cell.sum(gate);

  for (std::size_t age = history.size() - 1; age > 0; --age) {
    cell.shift(history[age], history[age - 1]);
  }
  cell.update(history[0], activate(cell, total));
}

}  // namespace rnnfast
