// A graph on its way to becoming a program: its nodes are sorted into the sections of the two
// sweeps, and BPTT is more nodes.
#pragma once

#include "graph/symbol.h"

namespace rnnfast {

// The sections of a time block, in the order in which they run. A step section runs once for each
// step, and any other once on all the block's rows.
enum Section : std::uint8_t {
  kHoisted,
  kStep,
  kRedrawnMasks,
  kBackwardStep,
  kBackwardHoisted,
  kSections,
};

// d matrix += d_target^T × operand, over the term's columns.
struct MatrixUse {
  Term term;
  Value d_target;
};

// d vector += the sum of the rows, each multiplied by its row of `factor` if there is one.
struct VectorUse {
  int vector;
  Value rows;
  std::optional<Value> factor;
};

struct Dataflow {
  Graph graph;  // its nodes are only those that `end_section` has yet to take
  std::array<std::vector<Node>, kSections> sections;

  // The rest is empty without BPTT.
  std::vector<Link> d_outputs;
  std::vector<Link> d_inputs;
  // One buffer carries each state's gradient back through time. A backward step reads it as
  // `previous` and overwrites it with `next`.
  std::vector<State> carries;
  std::vector<MatrixUse> matrix_uses;
  std::vector<VectorUse> vector_uses;

  // Moves the nodes that symbols have written to the end of a section.
  void end_section(Section section);
  Symbol symbol(Value value) { return {&graph, value}; }
};

// Calls body(value) for each value that BPTT reads outside any node. The body may change the value.
// NOLINTBEGIN(misc-const-correctness)
template <class AnyDataflow, class Body>
void for_each_backward_root(AnyDataflow& flow, const Body& body) {
  for (auto& link : flow.d_inputs) body(link.value);
  for (auto& carry : flow.carries) body(carry.next);
  for (auto& use : flow.matrix_uses) {
    body(use.term.operand);
    body(use.d_target);
  }
  for (auto& use : flow.vector_uses) {
    body(use.rows);
    if (use.factor) body(*use.factor);
  }
}

// Calls body(value) for each value that either sweep reads outside any node.
template <class AnyDataflow, class Body>
void for_each_root(AnyDataflow& flow, const Body& body) {
  for (auto& link : flow.graph.outputs) body(link.value);
  for (auto& state : flow.graph.states) body(state.next);
  for_each_backward_root(flow, body);
}
// NOLINTEND(misc-const-correctness)

// Returns how many times each value is read, by nodes and as a root.
std::vector<int> count_reads(const Dataflow& flow);

// Drops the nodes on which no root depends.
void drop_dead_nodes(Dataflow& flow);

// Makes everything that reads a key of the map read its value instead.
void substitute(Dataflow& flow, const std::map<Value, Value>& replacements);

}  // namespace rnnfast
