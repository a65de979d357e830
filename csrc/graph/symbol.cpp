#include "graph/symbol.h"

#include <utility>

namespace rnnfast {

Symbol Symbol::filled(double number) const { return constant(*graph, number, width()); }

Symbol new_value(Graph& graph, Index width) {
  graph.widths.push_back(width);
  return {&graph, static_cast<Value>(graph.widths.size()) - 1};
}

Symbol constant(Graph& graph, double number, Index width) {
  const Symbol result = new_value(graph, width);
  graph.constants[result.value] = number;
  return result;
}

Symbol pointwise(Opcode opcode, const std::vector<Symbol>& operands) {
  const Symbol result = new_value(*operands[0].graph, operands[0].width());
  PointwiseNode node{result.value, opcode, {}};
  for (const Symbol operand : operands) node.operands.push_back(operand.value);
  result.graph->nodes.emplace_back(std::move(node));
  return result;
}

Symbol with_rows(Symbol symbol) {
  return symbol.graph->is_uniform(symbol.value) ? copy_of(symbol) : symbol;
}

Symbol gather(Graph& graph, Index width, std::vector<Run> runs, bool is_maximum) {
  std::map<Value, Value> sources;
  for (Run& run : runs) {
    if (!sources.contains(run.source)) sources[run.source] = with_rows({&graph, run.source}).value;
    run.source = sources[run.source];
  }
  const Symbol result = new_value(graph, width);
  graph.nodes.emplace_back(GatherNode{result.value, std::move(runs), is_maximum});
  return result;
}

}  // namespace rnnfast
