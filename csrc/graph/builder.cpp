#include "graph/builder.h"

#include <algorithm>
#include <utility>

#include "graph/option_maths.h"

namespace rnnfast {

Builder::Builder(Catalogue& catalogue, std::string suffix)
    : catalogue_(catalogue),
      suffix_(std::move(suffix)),
      first_parameter_(catalogue.parameters.size()) {}

Value Builder::input(Index width, Port port) {
  const Value value = new_value(width);
  graph_.inputs.push_back({value, port});
  return value;
}

void Builder::output(Value value, Port port) { graph_.outputs.push_back({value, port}); }

Gate Builder::gate(Index width) {
  gates_.push_back({.width = width});
  return {static_cast<int>(gates_.size()) - 1};
}

void Builder::product(const std::string& weight, const std::vector<Value>& operands,
                      const std::vector<Gate>& gates, RowRange rows) {
  Index columns = 0;
  for (const Value operand : operands) columns += width(operand);
  const int index = parameter(weight, {rows.total > 0 ? rows.total : total_width(gates), columns});

  Index row = rows.first;
  for (const Gate gate : gates) {
    Index start = row * columns;
    for (const Value operand : operands) {
      gates_[gate.index].terms.push_back({operand, static_cast<int>(catalogue_.matrices.size())});
      catalogue_.matrices.push_back({index, start, width(gate), width(operand), columns});
      start += width(operand);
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

void Builder::add_scaled(const std::string& weight, Value value, Gate gate) {
  const int index = parameter(weight, {width(gate)});
  gates_[gate.index].scaled.emplace_back(vector({{index, 0, 1, width(gate), 0}}), value);
}

Value Builder::sum(Gate gate) {
  const OpenGate open = std::move(gates_[gate.index]);
  // Each norm takes the running sum, starting from the bias, as its addend. That saves a separate
  // pass over the gate for each addition.
  auto addend = open.biases.empty() ? std::nullopt : std::optional(vector(open.biases));
  for (const auto& [node, index] : open.norms) {
    NormNode::PartValues& part = std::get<NormNode>(graph_.nodes[node]).parts[index];
    part.addend = std::exchange(addend, part.output);
  }
  const auto products = [&](std::optional<Value> bias) {
    graph_.nodes.emplace_back(SumNode{new_value(open.width), bias, open.terms});
    return std::get<SumNode>(graph_.nodes.back()).target;
  };
  Value total = open.norms.empty() ? products(addend) : addend.value_or(0);
  if (!open.norms.empty() && !open.terms.empty()) total = stage<Add>({total, products({})});
  for (const auto& [weight, value] : open.scaled) total = stage<AddScaled>({total, weight, value});
  return total;
}

Value Builder::new_value(Index width) {
  graph_.widths.push_back(width);
  return static_cast<Value>(graph_.widths.size()) - 1;
}

Value Builder::mask(Index width, const Mask& mask) {
  const Value value = new_value(width);
  graph_.nodes.emplace_back(MaskNode{value, mask});
  return value;
}

void Builder::add_normalised(const std::string& gain, const std::vector<Value>& values,
                             const std::vector<Gate>& gates, RowRange rows) {
  const int index = parameter(gain, {rows.total > 0 ? rows.total : total_width(gates)});
  NormNode node{{}, new_value(1)};
  for (std::size_t part = 0; part < gates.size(); ++part) {
    const Index units = width(gates[part]);
    node.parts.push_back({values[part], new_value(units),
                          vector({{index, rows.first, 1, units, 0}}), std::nullopt,
                          new_value(units)});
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

Value Builder::vector(std::vector<Slice> slices) {
  const Value value = new_value(slices[0].columns);
  graph_.vectors.emplace_back(value, static_cast<int>(catalogue_.vectors.size()));
  catalogue_.vectors.push_back(std::move(slices));
  return value;
}

}  // namespace rnnfast
