// Lets C++ write a graph's pointwise maths as ordinary expressions, such as f * c + i * g.
#pragma once

#include "graph/graph.h"

namespace rnnfast {

// A value together with its graph. An operation on symbols appends a node to that graph.
struct Symbol {
  Graph* graph = nullptr;
  Value value = 0;

  [[nodiscard]] Index width() const { return graph->widths[value]; }
  // Returns a constant of this symbol's width.
  [[nodiscard]] Symbol filled(double number) const;
};

Symbol new_value(Graph& graph, Index width);
Symbol constant(Graph& graph, double number, Index width);
Symbol pointwise(Opcode opcode, const std::vector<Symbol>& operands);

// Returns the symbol, or a copy of it if it is uniform. Only pointwise nodes read a uniform value.
Symbol with_rows(Symbol symbol);
Symbol gather(Graph& graph, Index width, std::vector<Run> runs, bool is_maximum = false);

inline Symbol operator+(Symbol a, Symbol b) { return pointwise(Opcode::kAdd, {a, b}); }
inline Symbol operator-(Symbol a, Symbol b) { return pointwise(Opcode::kSubtract, {a, b}); }
inline Symbol operator*(Symbol a, Symbol b) { return pointwise(Opcode::kMultiply, {a, b}); }
inline Symbol operator/(Symbol a, Symbol b) { return pointwise(Opcode::kDivide, {a, b}); }
inline Symbol operator-(Symbol a) { return pointwise(Opcode::kNegate, {a}); }
inline Symbol operator+(double a, Symbol b) { return b.filled(a) + b; }
inline Symbol operator-(double a, Symbol b) { return b.filled(a) - b; }
inline Symbol operator*(double a, Symbol b) { return b.filled(a) * b; }

inline Symbol copy_of(Symbol a) { return pointwise(Opcode::kCopy, {a}); }
inline Symbol sigmoid(Symbol a) { return pointwise(Opcode::kSigmoid, {a}); }
inline Symbol tanh(Symbol a) { return pointwise(Opcode::kTanh, {a}); }
inline Symbol where(Symbol condition, Symbol a, Symbol b) {
  return pointwise(Opcode::kWhere, {condition, a, b});
}

// Returns fresh * share + carried * (1 - share), as in a highway, zoneout or a GRU's update.
inline Symbol blend(Symbol fresh, Symbol carried, Symbol share) {
  return pointwise(Opcode::kBlend, {fresh, carried, share});
}

}  // namespace rnnfast
