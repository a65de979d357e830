#include "plan/builder.h"

#include <algorithm>

#include "plan/option_maths.h"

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
  gates_.push_back({width, {}, {}, {}});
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

void Builder::add_scaled(const std::string& weight, Value value, Gate gate, RowRange rows) {
  const int index = parameter(weight, {rows.total > 0 ? rows.total : width(gate)});
  gates_[gate.index].scaled.emplace_back(vector({{index, rows.first, 1, width(gate), 0}}), value);
}

Value Builder::sum(Gate gate) {
  const OpenGate open = std::move(gates_[gate.index]);
  Value total = new_value(open.width);
  const auto bias = open.biases.empty() ? std::nullopt : std::optional(vector(open.biases));
  graph_.nodes.emplace_back(SumNode{total, bias, open.terms});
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

std::vector<Value> Builder::normalise(const std::vector<Value>& values) {
  NormNode node{values, {}, new_value(1)};
  for (const Value value : values) node.outputs.push_back(new_value(width(value)));
  graph_.nodes.emplace_back(node);
  return node.outputs;
}

Index Builder::total_width(const std::vector<Gate>& gates) const {
  Index total = 0;
  for (const Gate gate : gates) total += width(gate);
  return total;
}

int Builder::parameter(const std::string& name, std::vector<Index> shape) {
  // An RHN's names carry the depth after the layer: "weight_hh/_d2" gives "weight_hh_l0_d2".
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
