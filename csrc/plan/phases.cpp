#include "plan/phases.h"

#include <algorithm>

#include "plan/program.h"

namespace rnnfast {
namespace {

// Within a phase, rounds of other nodes (even) alternate with rounds of pointwise nodes (odd).
struct Position {
  int phase = 0;
  int round = 0;

  auto operator<=>(const Position&) const = default;
};

// An earlier node of the section, which a node must follow.
struct Dependency {
  std::size_t node;
  Reads reads;
};

bool is_pointwise(const Node& node) { return std::holds_alternative<PointwiseNode>(node); }

// A node follows the nodes that it reads. One that overwrites a carried gradient also follows those
// that read the old value.
std::vector<std::vector<Dependency>> find_dependencies(const std::vector<Node>& nodes,
                                                       const std::vector<State>& carries) {
  std::map<Value, Value> overwritten;
  for (const State& carry : carries) overwritten[carry.next] = carry.previous;
  std::map<Value, std::size_t> writers;
  std::map<Value, std::vector<Dependency>> readers;
  std::vector<std::vector<Dependency>> dependencies(nodes.size());
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const std::vector<Value> outputs = outputs_of(nodes[index]);
    if (overwritten.contains(outputs[0])) dependencies[index] = readers[overwritten[outputs[0]]];
    for_each_input(nodes[index], [&](Value value, Reads reads) {
      if (writers.contains(value)) dependencies[index].push_back({writers[value], reads});
      readers[value].push_back({index, Reads::kOwnColumns});
    });
    for (const Value value : outputs) writers[value] = index;
  }
  return dependencies;
}

std::vector<Position> earliest_positions(const std::vector<Node>& nodes,
                                         const std::vector<std::vector<Dependency>>& dependencies) {
  std::vector<Position> positions(nodes.size());
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    Position& position = positions[index];
    for (const auto [earlier, reads] : dependencies[index]) {
      const Position next_phase{positions[earlier].phase + 1, 0};
      position = std::max(position, reads == Reads::kAcross ? next_phase : positions[earlier]);
    }
    if ((position.round % 2 == 1) != is_pointwise(nodes[index])) ++position.round;
  }
  return positions;
}

// Moves a pointwise node with at most one computed input into the first stage that reads it. Its
// result can then be a temporary, and nothing more has to be stored instead.
void delay_to_readers(const std::vector<Node>& nodes,
                      const std::vector<std::vector<Dependency>>& dependencies,
                      std::vector<Position>& positions) {
  std::vector<std::optional<Position>> latest(nodes.size());
  for (std::size_t index = nodes.size(); index-- > 0;) {
    const bool in_stage = is_pointwise(nodes[index]);
    if (in_stage && dependencies[index].size() <= 1) {
      positions[index] = latest[index].value_or(positions[index]);
    }
    for (const auto [earlier, reads] : dependencies[index]) {
      const Position limit = positions[in_stage ? index : earlier];
      latest[earlier] = std::min(latest[earlier].value_or(limit), limit);
    }
  }
}

std::vector<PhaseGroups> order_section(const Dataflow& flow, const std::vector<Node>& nodes) {
  const auto dependencies = find_dependencies(nodes, flow.carries);
  std::vector<Position> positions = earliest_positions(nodes, dependencies);
  delay_to_readers(nodes, dependencies, positions);

  // Pointwise nodes are also keyed by width. Those of different widths never read each other.
  std::map<std::pair<Position, Index>, Group> rounds;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const auto* pointwise = std::get_if<PointwiseNode>(&nodes[index]);
    const Index width = pointwise != nullptr ? flow.graph.widths[pointwise->target] : 0;
    rounds[{positions[index], width}].push_back(&nodes[index]);
  }
  std::vector<PhaseGroups> phases;
  for (const auto& [key, round] : rounds) {
    const auto& [position, width] = key;
    phases.resize(position.phase + 1);
    const std::size_t most = width > 0 ? kMaxStageInstructions : 1;
    for (std::size_t index = 0; index < round.size(); ++index) {
      if (index % most == 0) phases.back().emplace_back();
      phases.back().back().push_back(round[index]);
    }
  }
  std::erase(phases, PhaseGroups{});
  return phases;
}

}  // namespace

Order order_nodes(const Dataflow& flow) {
  Order order;
  for (int section = 0; section < kSections; ++section) {
    order[section] = order_section(flow, flow.sections[section]);
  }
  return order;
}

}  // namespace rnnfast
