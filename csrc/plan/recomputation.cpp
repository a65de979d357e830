#include "plan/recomputation.h"

#include <algorithm>
#include <set>
#include <utility>

namespace rnnfast {
namespace {

std::set<Value> read_by_backward_nodes(const Dataflow& flow) {
  std::set<Value> read;
  for (const Section section : {kBackwardStep, kBackwardHoisted}) {
    for (const Node& node : flow.sections[section]) {
      for_each_input(node, [&](Value value, Reads /*reads*/) { read.insert(value); });
    }
  }
  return read;
}

// Returns the forward nodes whose values BPTT can compute from what is saved anyway, in order.
std::vector<Node> find_repeatable(const Dataflow& flow) {
  std::set<Value> at_hand;
  for_each_backward_root(flow, [&](Value value) { at_hand.insert(value); });
  std::set<Value> next_states;
  for (const State& state : flow.graph.states) {
    at_hand.insert({state.previous, state.next});
    next_states.insert(state.next);
  }
  const std::set<Value> read = read_by_backward_nodes(flow);
  for (const Link& input : flow.graph.inputs) {
    if (read.contains(input.value)) at_hand.insert(input.value);
  }

  const auto is_at_hand = [&](Value value) {
    return at_hand.contains(value) || flow.graph.is_uniform(value);
  };
  const auto can_repeat = [&](const Node& node) {
    const auto* pointwise = std::get_if<PointwiseNode>(&node);
    if (pointwise == nullptr) return std::holds_alternative<MaskNode>(node);
    return !at_hand.contains(pointwise->target) &&
           std::ranges::all_of(pointwise->operands, is_at_hand) &&
           (!info(pointwise->opcode).is_costly || next_states.contains(pointwise->operands[0]));
  };
  std::vector<Node> repeatable;
  for (const Section section : {kHoisted, kStep}) {
    for (const Node& node : flow.sections[section]) {
      const bool repeats = can_repeat(node);
      if (repeats) repeatable.push_back(node);
      for (const Value value : outputs_of(node)) {
        if (repeats || read.contains(value)) at_hand.insert(value);
      }
    }
  }
  return repeatable;
}

}  // namespace

void recompute_cheap_values(Dataflow& flow) {
  const std::vector<Node> repeatable = find_repeatable(flow);
  std::map<Value, Value> redrawn;
  for (const Node& node : repeatable) {
    if (const auto* mask = std::get_if<MaskNode>(&node)) {
      redrawn[mask->target] = new_value(flow.graph, flow.graph.widths[mask->target]).value;
      flow.sections[kRedrawnMasks].emplace_back(MaskNode{redrawn[mask->target], mask->mask});
    }
  }
  // Each section gets its own copy of every repeatable node, and those that it does not read are
  // dropped.
  for (const Section section : {kBackwardStep, kBackwardHoisted}) {
    std::map<Value, Value> repeated = redrawn;
    std::vector<Node> nodes;
    const auto add = [&](Node node) {
      for_each_input(node, [&](Value& value, Reads /*reads*/) {
        if (repeated.contains(value)) value = repeated[value];
      });
      nodes.push_back(std::move(node));
    };
    for (const Node& node : repeatable) {
      const auto* pointwise = std::get_if<PointwiseNode>(&node);
      if (pointwise == nullptr) continue;
      const Value target = new_value(flow.graph, flow.graph.widths[pointwise->target]).value;
      add(PointwiseNode{target, pointwise->opcode, pointwise->operands});
      repeated[pointwise->target] = target;
    }
    for (Node& node : flow.sections[section]) add(std::move(node));
    flow.sections[section] = std::move(nodes);
  }
  drop_dead_nodes(flow);
}

}  // namespace rnnfast
