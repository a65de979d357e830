#include "plan/hoisting.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

namespace rnnfast {
namespace {

class Hoister {
 public:
  explicit Hoister(Dataflow& flow) : flow_(flow) {
    for (const State& state : flow.graph.states) stateful_.insert(state.previous);
  }

  void place(Node node) {
    bool is_stateful = false;
    for_each_input(node, [&](Value value, Reads) { is_stateful |= stateful_.contains(value); });
    auto* sum = std::get_if<SumNode>(&node);
    if (is_stateful && sum != nullptr) {
      split(std::move(*sum));
    } else {
      add(std::move(node), is_stateful ? kStep : kHoisted);
    }
  }

 private:
  void add(Node node, Section section) {
    if (section == kStep) {
      for (const Value value : outputs_of(node)) stateful_.insert(value);
    }
    flow_.sections[section].push_back(std::move(node));
  }

  Value new_like(Value value) { return new_value(flow_.graph, flow_.graph.widths[value]).value; }

  void split(SumNode sum) {
    std::vector<Term> hoisted;
    std::vector<Term> recurrent;
    for (const Term& term : sum.terms) {
      (stateful_.contains(term.operand) ? recurrent : hoisted).push_back(term);
    }
    if (hoisted.empty()) {
      add(std::move(sum), kStep);
      return;
    }
    const bool adds_state = sum.addend && stateful_.contains(*sum.addend);
    Value partial = new_like(sum.target);
    add(SumNode{partial, adds_state ? std::nullopt : sum.addend, std::move(hoisted)}, kHoisted);
    if (!recurrent.empty()) {
      const Value total = adds_state ? new_like(sum.target) : sum.target;
      add(SumNode{total, std::exchange(partial, total), std::move(recurrent)}, kStep);
    }
    if (adds_state) add(PointwiseNode{sum.target, Opcode::kAdd, {partial, *sum.addend}}, kStep);
  }

  Dataflow& flow_;
  std::set<Value> stateful_;
};

// Moves a cheap function of one value, such as 1 - z, back into the step if only the step's
// pointwise maths reads it. Computing it there costs less than storing it for a whole time block.
void sink_cheap_nodes(Dataflow& flow) {
  std::vector<bool> needs_buffer(flow.graph.widths.size());
  const auto pin_inputs = [&](const Node& node) {
    for_each_input(node, [&](Value value, Reads /*reads*/) { needs_buffer[value] = true; });
  };
  for_each_root(flow, [&](Value value) { needs_buffer[value] = true; });
  for (const Node& node : flow.sections[kStep]) {
    if (!std::holds_alternative<PointwiseNode>(node)) pin_inputs(node);
  }
  const auto sinks = [&](const Node& node) {
    const auto* pointwise = std::get_if<PointwiseNode>(&node);
    const auto has_rows = [&](Value value) { return !flow.graph.is_uniform(value); };
    return pointwise != nullptr && !needs_buffer[pointwise->target] &&
           !info(pointwise->opcode).is_costly &&
           std::ranges::count_if(pointwise->operands, has_rows) <= 1;
  };
  std::vector<Node>& hoisted = flow.sections[kHoisted];
  for (auto node = hoisted.rbegin(); node != hoisted.rend(); ++node) {
    if (!sinks(*node)) pin_inputs(*node);
  }
  const auto sunk = std::ranges::stable_partition(hoisted, std::not_fn(sinks));
  flow.sections[kStep].insert(flow.sections[kStep].begin(), sunk.begin(), sunk.end());
  hoisted.erase(sunk.begin(), sunk.end());
}

}  // namespace

Dataflow hoist(Graph graph) {
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  Dataflow flow{std::move(graph)};
  Hoister hoister(flow);
  for (Node& node : nodes) hoister.place(std::move(node));
  drop_dead_nodes(flow);
  sink_cheap_nodes(flow);
  return flow;
}

}  // namespace rnnfast
