#include "graph/builder.h"

#include <algorithm>
#include <utility>

namespace rnnfast {

Builder::Builder(Catalogue& catalogue, std::string suffix)
    : catalogue_(catalogue),
      suffix_(std::move(suffix)),
      first_parameter_(catalogue.parameters.size()) {}

Symbol Builder::input(Index width, Port port) {
  const Symbol symbol = new_value(graph_, width);
  graph_.inputs.push_back({symbol.value, port});
  return symbol;
}

void Builder::output(Symbol symbol, Port port) { graph_.outputs.push_back({symbol.value, port}); }

Gate Builder::gate(Index width) {
  gates_.push_back({.width = width});
  return {static_cast<int>(gates_.size()) - 1};
}

void Builder::product(const std::string& weight, const std::vector<Symbol>& operands,
                      const std::vector<Gate>& gates, RowRange rows) {
  Index columns = 0;
  for (const Symbol operand : operands) columns += operand.width();
  const int index = parameter(weight, {rows.total > 0 ? rows.total : total_width(gates), columns});

  Index row = rows.first;
  for (const Gate gate : gates) {
    Index start = row * columns;
    for (const Symbol operand : operands) {
      const int block = matrix({index, start, width(gate), operand.width(), columns});
      gates_[gate.index].terms.push_back(
          {operand.value, block, {0, operand.width()}, {0, width(gate)}});
      start += operand.width();
    }
    row += width(gate);
  }
}

void Builder::add_bias(const std::string& name, const std::vector<Gate>& gates) {
  const int index = parameter(name, {total_width(gates)});
  Index start = 0;
  for (const Gate gate : gates) {
    gates_[gate.index].biases.push_back({index, start, 1, width(gate), 0});
    start += width(gate);
  }
}

void Builder::add_scaled(const std::string& weight, Symbol symbol, Gate gate) {
  const int index = parameter(weight, {width(gate)});
  gates_[gate.index].scaled.emplace_back(vector({{index, 0, 1, width(gate), 0}}), symbol);
}

Symbol Builder::sum(Gate gate) {
  const OpenGate open = std::move(gates_[gate.index]);
  // Each norm takes the running sum, starting from the bias, as its addend. That saves a separate
  // pass over the gate for each addition.
  auto addend = open.biases.empty() ? std::nullopt : std::optional(vector(open.biases).value);
  for (const auto& [node, index] : open.norms) {
    NormNode::PartValues& part = std::get<NormNode>(graph_.nodes[node]).parts[index];
    part.addend = std::exchange(addend, part.output);
  }
  Symbol total{&graph_, addend.value_or(0)};
  if (!open.terms.empty()) {
    total = new_value(graph_, open.width);
    graph_.nodes.emplace_back(SumNode{total.value, addend, open.terms});
  }
  for (const auto& [weight, symbol] : open.scaled) total = total + weight * symbol;
  return total;
}

int Builder::new_parameter(const Parameter& parameter) {
  catalogue_.parameters.push_back({parameter.name + suffix_, parameter.shape});
  return static_cast<int>(catalogue_.parameters.size()) - 1;
}

int Builder::matrix(const Slice& slice) {
  const auto [entry, is_new] = matrices_.try_emplace(slice, catalogue_.matrices.size());
  if (is_new) catalogue_.matrices.push_back(slice);
  return entry->second;
}

Symbol Builder::vector(const std::vector<Slice>& slices) {
  const auto [entry, is_new] = vectors_.try_emplace(slices);
  if (is_new) {
    entry->second = new_value(graph_, slices[0].columns);
    graph_.vectors[entry->second.value] = static_cast<int>(catalogue_.vectors.size());
    catalogue_.vectors.push_back(slices);
  }
  return entry->second;
}

Symbol Builder::mask(Index width, const Mask& mask) {
  const Symbol symbol = new_value(graph_, width);
  graph_.nodes.emplace_back(MaskNode{symbol.value, mask});
  return symbol;
}

void Builder::add_normalised(const std::string& gain, const std::vector<Symbol>& symbols,
                             const std::vector<Gate>& gates, RowRange rows) {
  const int index = parameter(gain, {rows.total > 0 ? rows.total : total_width(gates)});
  NormNode node{{}, new_value(graph_, 1).value};
  for (std::size_t part = 0; part < gates.size(); ++part) {
    const Index units = width(gates[part]);
    node.parts.push_back({symbols[part].value, new_value(graph_, units).value,
                          vector({{index, rows.first, 1, units, 0}}).value, std::nullopt,
                          new_value(graph_, units).value});
    gates_[gates[part].index].norms.emplace_back(graph_.nodes.size(), part);
    rows.first += units;
  }
  graph_.nodes.emplace_back(node);
}

Index Builder::total_width(const std::vector<Gate>& gates) const {
  Index total = 0;
  for (const Gate gate : gates) total += width(gate);
  return total;
}

int Builder::parameter(const std::string& name, std::vector<Index> shape) {
  // An RHN's names carry the depth after the layer: "weight_hh/_d2" becomes "weight_hh_l0_d2".
  const std::size_t cut = std::min(name.find('/'), name.size());
  const std::string tail = cut < name.size() ? name.substr(cut + 1) : "";
  const std::size_t direction = std::min(suffix_.find("_reverse"), suffix_.size());
  const std::string full =
      name.substr(0, cut) + suffix_.substr(0, direction) + tail + suffix_.substr(direction);

  auto& parameters = catalogue_.parameters;
  for (std::size_t index = first_parameter_; index < parameters.size(); ++index) {
    if (parameters[index].name == full) return static_cast<int>(index);
  }
  parameters.push_back({full, std::move(shape)});
  return static_cast<int>(parameters.size()) - 1;
}

}  // namespace rnnfast
