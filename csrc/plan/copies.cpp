#include "plan/copies.h"

#include <algorithm>
#include <set>

namespace rnnfast {
namespace {

// Returns the values of the nodes that have just one.
std::set<Value> sole_outputs(const std::vector<Node>& nodes) {
  std::set<Value> values;
  for (const Node& node : nodes) {
    if (const std::vector<Value> outputs = outputs_of(node); outputs.size() == 1) {
      values.insert(outputs[0]);
    }
  }
  return values;
}

// Gives each carry a node of its own that nothing reads, and moves those nodes to the end of the
// step. Returns the old value that each one overwrites.
std::map<Value, Value> place_writers_last(Dataflow& flow) {
  const std::vector<int> reads = count_reads(flow);
  const std::set<Value> computed = sole_outputs(flow.sections[kBackwardStep]);
  std::map<Value, Value> overwritten;
  for (State& carry : flow.carries) {
    if (!computed.contains(carry.next) || reads[carry.next] > 1) {
      carry.next = copy_of(flow.symbol(carry.next)).value;
    }
    overwritten[carry.next] = carry.previous;
  }
  flow.end_section(kBackwardStep);
  std::ranges::stable_partition(flow.sections[kBackwardStep], [&](const Node& node) {
    return !overwritten.contains(outputs_of(node)[0]);
  });
  return overwritten;
}

}  // namespace

void remove_gradient_markers(Dataflow& flow) {
  std::map<Value, Value> replacements;
  for (const Section section : {kHoisted, kStep}) {
    for (Node& node : flow.sections[section]) {
      auto* marker = std::get_if<PointwiseNode>(&node);
      if (marker == nullptr ||
          (marker->opcode != Opcode::kStopGradient && marker->opcode != Opcode::kCustomGradient)) {
        continue;
      }
      const Value value = marker->operands[0];
      *marker = {marker->target, Opcode::kCopy, {value}};
      if (flow.graph.is_uniform(value)) continue;
      replacements[marker->target] = replacements.contains(value) ? replacements[value] : value;
    }
  }
  substitute(flow, replacements);
}

void give_results_buffers(Dataflow& flow) {
  std::set<Value> unclaimed = sole_outputs(flow.sections[kStep]);
  std::set<Value> previous;
  for (State& state : flow.graph.states) {
    previous.insert(state.previous);
    if (unclaimed.erase(state.next) == 0) state.next = copy_of(flow.symbol(state.next)).value;
  }
  for (Link& output : flow.graph.outputs) {
    if (previous.contains(output.value)) output.value = copy_of(flow.symbol(output.value)).value;
  }
  flow.end_section(kStep);
  for (Link& output : flow.graph.outputs) output.value = with_rows(flow.symbol(output.value)).value;
  flow.end_section(kHoisted);
}

void protect_carries(Dataflow& flow) {
  const std::map<Value, Value> overwritten = place_writers_last(flow);
  std::set<Value> unsafe;
  for_each_backward_root(flow, [&](Value value) { unsafe.insert(value); });
  for (const Node& node : flow.sections[kBackwardHoisted]) {
    for_each_input(node, [&](Value value, Reads /*reads*/) { unsafe.insert(value); });
  }
  for (const Node& node : flow.sections[kBackwardStep]) {
    const auto writer = overwritten.find(outputs_of(node)[0]);
    for_each_input(node, [&](Value value, Reads reads) {
      if (reads == Reads::kAcross || (writer != overwritten.end() && writer->second != value)) {
        unsafe.insert(value);
      }
    });
  }

  std::map<Value, Value> copies;
  for (const State& carry : flow.carries) {
    if (!unsafe.contains(carry.previous)) continue;
    copies[carry.previous] = copy_of(flow.symbol(carry.previous)).value;
  }
  substitute(flow, copies);
  std::swap(flow.graph.nodes, flow.sections[kBackwardStep]);
  flow.end_section(kBackwardStep);
}

}  // namespace rnnfast
