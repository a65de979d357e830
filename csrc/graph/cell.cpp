#include "graph/cell.h"

#include "graph/option_maths.h"

namespace rnnfast {
namespace {

std::string suffix(const Spec& spec, const LayerWiring& wiring) {
  if (spec.cell == "Linear") return "";
  return "_l" + std::to_string(wiring.layer) + (wiring.direction == 1 ? "_reverse" : "");
}

}  // namespace

Cell::Cell(Catalogue& catalogue, const Spec& spec, Mode mode, const LayerWiring& wiring)
    : Builder(catalogue, suffix(spec, wiring)), spec_(spec), mode_(mode), wiring_(wiring) {
  graph().reverse = wiring.direction == 1;
}

Value Cell::x() {
  if (!x_) x_ = layer_input(wiring_.input_width, 0);
  return *x_;
}

Value Cell::own_x() {
  if (layer() == 0 || !spec_.bidirectional) return x();
  const Index half = wiring_.input_width / 2;
  return layer_input(half, wiring_.direction * half);
}

Value Cell::lower_cells() {
  reads_lower_cells_ = true;
  const Value low = input(hidden(), {wiring_.lower_cells_array, wiring_.direction * hidden()});
  return drop(low, spec_.highway_dropout, MaskStream::kHighway);
}

Value Cell::state(StatePart part, Index width) {
  const int part_index = static_cast<int>(part);
  const Port port =
      spec_.state_per_layer
          ? Port{part_index * spec_.layers() + layer(), state_widths_[part], wiring_.direction}
          : Port{part_index, state_widths_[part], layer() * spec_.directions() + wiring_.direction};
  state_widths_[part] += width;

  Value value = new_value(width);
  graph().states.push_back({value, value, port});
  if (mode_.resets) value = stage<Reset>({value, mask(width, {.kind = Mask::Kind::kResets})});
  slots_[value] = {graph().states.size() - 1, part};
  return value;
}

void Cell::update(Value state, Value next) {
  const StatePart part = slots_.at(state).part;
  if (const double rate = spec_.zoneout.at(static_cast<int>(part)); rate > 0) {
    const MaskStream stream = part == StatePart::kH ? MaskStream::kZoneoutH : MaskStream::kZoneoutC;
    const Mask share = mode_.training ? random_mask(stream, rate) : Mask{.kept = 1 - rate};
    next = stage<Zoneout>({state, next, mask(width(state), share)});
  } else if (const auto* last = std::get_if<StageNode>(&graph().nodes.back());
             last == nullptr || last->output != next) {
    // The copy gives the state its own gradient buffer. That buffer is overwritten at every step,
    // whereas a product's gradient must last until the weight gradient is computed.
    next = stage<Copy>({next});
  }
  set_next(state, next);
  results_[part] = next;
}

void Cell::shift(Value older, Value newer) { set_next(older, stage<Copy>({newer})); }

std::optional<Value> Cell::result(StatePart part) const {
  const auto found = results_.find(part);
  return found == results_.end() ? std::nullopt : std::optional(found->second);
}

Index Cell::state_width(StatePart part) const {
  const auto found = state_widths_.find(part);
  return found == state_widths_.end() ? 0 : found->second;
}

void Cell::input_product(const std::vector<Gate>& gates) {
  gate_product("ih", {gate_input()}, gates, {});
}

void Cell::recurrent_product(const std::vector<Value>& operands, const std::vector<Gate>& gates,
                             RowRange rows, const std::string& tag) {
  std::vector<Value> dropped = operands;
  for (Value& operand : dropped) {
    operand = drop(operand, spec_.recurrent_dropout, MaskStream::kRecurrent);
  }
  gate_product("hh" + tag, dropped, gates, rows);
}

Value Cell::gate_input() {
  if (!gate_input_) gate_input_ = drop(x(), spec_.input_dropout, MaskStream::kInput);
  return *gate_input_;
}

void Cell::bias(const std::string& name, const std::vector<Gate>& gates) {
  if (spec_.bias) add_bias(name, gates);
}

Value Cell::normalised_cells(Value c) {
  if (!spec_.layer_norm) return c;
  const Gate scaled = gate(width(c));
  add_normalised("gain_c", {c}, {scaled});
  bias("bias_c", {scaled});
  return sum(scaled);
}

Value Cell::layer_input(Index width, Index column) {
  const Value value = input(width, {wiring_.input_array, column});
  return layer() == 0 ? value : drop(value, spec_.dropout, MaskStream::kBetweenLayers, column);
}

Value Cell::drop(Value value, double rate, MaskStream stream, Index first_unit) {
  if (!mode_.training || rate == 0) return value;
  Mask drawn = random_mask(stream, rate);
  drawn.kept = dropout_scale(rate);
  drawn.first_unit = first_unit;
  if (stream != MaskStream::kRecurrent) return stage<Dropout>({value, mask(width(value), drawn)});
  if (!recurrent_mask_) recurrent_mask_ = mask(width(value), drawn);
  return stage<Dropout>({value, *recurrent_mask_});
}

Mask Cell::random_mask(MaskStream stream, double rate) const {
  const bool per_call = stream == MaskStream::kInput || stream == MaskStream::kRecurrent;
  // Both directions use the same mask on the output of the layer below.
  const int direction = stream == MaskStream::kBetweenLayers ? 0 : wiring_.direction;
  const int number = (layer() * 2 + direction) * 8 + static_cast<int>(stream);
  return {.kind = per_call ? Mask::Kind::kPerCall : Mask::Kind::kPerStep,
          .rate = rate,
          .stream = static_cast<std::uint64_t>(number)};
}

void Cell::gate_product(const std::string& kind, const std::vector<Value>& operands,
                        const std::vector<Gate>& gates, RowRange rows) {
  if (!spec_.layer_norm) {
    product("weight_" + kind, operands, gates, rows);
    return;
  }
  std::vector<Gate> raw_gates;
  raw_gates.reserve(gates.size());
  for (const Gate target : gates) raw_gates.push_back(gate(width(target)));
  product("weight_" + kind, operands, raw_gates, rows);

  std::vector<Value> raw;
  raw.reserve(gates.size());
  for (const Gate raw_gate : raw_gates) raw.push_back(sum(raw_gate));
  add_normalised("gain_" + kind, raw, gates, rows);
}

void Cell::set_next(Value state, Value next) { graph().states[slots_.at(state).index].next = next; }

}  // namespace rnnfast
