#include "plan/dataflow.h"

#include <algorithm>

namespace rnnfast {

void Dataflow::end_section(Section section) {
  std::ranges::move(graph.nodes, std::back_inserter(sections[section]));
  graph.nodes.clear();
}

std::vector<int> count_reads(const Dataflow& flow) {
  std::vector<int> counts(flow.graph.widths.size());
  for_each_root(flow, [&](Value value) { ++counts[value]; });
  for (const std::vector<Node>& nodes : flow.sections) {
    for (const Node& node : nodes) {
      for_each_input(node, [&](Value value, Reads /*reads*/) { ++counts[value]; });
    }
  }
  return counts;
}

void drop_dead_nodes(Dataflow& flow) {
  std::vector<bool> live(flow.graph.widths.size());
  for_each_root(flow, [&](Value value) { live[value] = true; });
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(outputs_of(node), [&](Value value) { return live[value]; });
  };
  for (auto nodes = flow.sections.rbegin(); nodes != flow.sections.rend(); ++nodes) {
    for (auto node = nodes->rbegin(); node != nodes->rend(); ++node) {
      if (is_dead(*node)) continue;
      for_each_input(*node, [&](Value value, Reads /*reads*/) { live[value] = true; });
    }
    std::erase_if(*nodes, is_dead);
  }
}

void substitute(Dataflow& flow, const std::map<Value, Value>& replacements) {
  const auto replace = [&](Value& value) {
    if (const auto found = replacements.find(value); found != replacements.end()) {
      value = found->second;
    }
  };
  for_each_root(flow, replace);
  for (std::vector<Node>& nodes : flow.sections) {
    for (Node& node : nodes) {
      for_each_input(node, [&](Value& value, Reads /*reads*/) { replace(value); });
    }
  }
}

}  // namespace rnnfast
