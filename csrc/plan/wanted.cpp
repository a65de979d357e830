#include "plan/wanted.h"

#include <algorithm>

namespace rnnfast {

GradientFilter::GradientFilter(const Catalogue& catalogue, const Wanted& wanted, int input_array)
    : catalogue_(catalogue), wanted_(wanted) {
  require(wanted.parameters.empty() || wanted.parameters.size() == catalogue.parameters.size(),
          "`wanted` needs a flag for each parameter");
  if (wanted.input) arrays_.insert(input_array);
}

bool GradientFilter::admit(const Graph& graph) {
  bool is_needed = wanted_.state;
  for (const Link& input : graph.inputs) is_needed |= arrays_.contains(input.port.array);
  for (const auto& [value, vector] : graph.vectors) is_needed |= wants_vector(vector);
  for (const Node& node : graph.nodes) {
    if (const auto* sum = std::get_if<SumNode>(&node)) {
      for (const Term& term : sum->terms) is_needed |= wants_matrix(term.matrix);
    }
  }
  if (!is_needed) return false;
  for (const Link& output : graph.outputs) arrays_.insert(output.port.array);
  return true;
}

void GradientFilter::prune(Dataflow& flow) const {
  std::erase_if(flow.d_inputs,
                [&](const Link& link) { return !arrays_.contains(link.port.array); });
  std::erase_if(flow.matrix_uses,
                [&](const MatrixUse& use) { return !wants_matrix(use.term.matrix); });
  std::erase_if(flow.vector_uses, [&](const VectorUse& use) { return !wants_vector(use.vector); });
}

bool GradientFilter::wants_matrix(int matrix) const {
  return wanted_.parameter(catalogue_.matrices[matrix].parameter);
}

bool GradientFilter::wants_vector(int vector) const {
  return std::ranges::any_of(catalogue_.vectors[vector], [&](const Slice& slice) {
    return wanted_.parameter(slice.parameter);
  });
}

}  // namespace rnnfast
