#include "graph/cell.h"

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

Symbol Cell::x() {
  if (!x_) x_ = layer_input(wiring_.input_width, 0);
  return *x_;
}

Symbol Cell::own_x() {
  if (layer() == 0 || !spec_.bidirectional) return x();
  const Index half = wiring_.input_width / 2;
  return layer_input(half, wiring_.direction * half);
}

Symbol Cell::lower_cells() {
  reads_lower_cells_ = true;
  const Symbol low = input(hidden(), {wiring_.lower_cells_array, wiring_.direction * hidden()});
  return drop(low, MaskStream::kHighway);
}

Symbol Cell::state(int part, Symbol start) {
  if (part >= std::ssize(state_widths_)) state_widths_.resize(part + 1);
  const Port port =
      spec_.state_per_layer
          ? Port{part * spec_.layers() + layer(), state_widths_[part], wiring_.direction}
          : Port{part, state_widths_[part], layer() * spec_.directions() + wiring_.direction};
  state_widths_[part] += start.width();

  Symbol previous = new_value(graph(), start.width());
  graph().states.push_back({previous.value, previous.value, port});
  // A reset selects instead of multiplying, so that it also clears a NaN.
  if (mode_.resets) {
    previous = where(mask(start.width(), {.kind = Mask::Kind::kResets}), previous, start);
  }
  state_indices_[previous.value] = graph().states.size() - 1;
  return previous;
}

Symbol Cell::update(Symbol state, Symbol next, MaskStream zoneout) {
  if (const double rate = rate_of(zoneout); rate > 0) {
    // The new state's share is 0 or 1 in training, and its expectation in inference.
    const Symbol share =
        mode_.training ? random_mask(zoneout, state.width(), 1, 0) : state.filled(1 - rate);
    next = blend(next, state, share);
  }
  set_next(state, next);
  return next;
}

void Cell::set_next(Symbol state, Symbol next) {
  graph().states[state_indices_.at(state.value)].next = next.value;
}

void Cell::input_product(const std::vector<Gate>& gates) {
  gate_product("ih", {gate_input()}, gates, {});
}

void Cell::recurrent_product(const std::vector<Symbol>& operands, const std::vector<Gate>& gates,
                             RowRange rows, const std::string& tag) {
  std::vector<Symbol> dropped = operands;
  for (Symbol& operand : dropped) operand = drop(operand, MaskStream::kRecurrent);
  gate_product("hh" + tag, dropped, gates, rows);
}

Symbol Cell::gate_input() {
  if (!gate_input_) gate_input_ = drop(x(), MaskStream::kInput);
  return *gate_input_;
}

void Cell::bias(const std::string& name, const std::vector<Gate>& gates) {
  if (spec_.bias) add_bias(name, gates);
}

Symbol Cell::normalised_cells(Symbol c) {
  if (!spec_.layer_norm) return c;
  const Gate scaled = gate(c.width());
  add_normalised("gain_c", {c}, {scaled});
  bias("bias_c", {scaled});
  return sum(scaled);
}

Symbol Cell::layer_input(Index width, Index column) {
  const Symbol symbol = input(width, {wiring_.input_array, column});
  return layer() == 0 ? symbol : drop(symbol, MaskStream::kBetweenLayers, column);
}

Symbol Cell::drop(Symbol symbol, MaskStream stream, Index first_unit) {
  const double rate = rate_of(stream);
  if (!mode_.training || rate == 0) return symbol;
  return symbol * random_mask(stream, symbol.width(), dropout_scale(rate), first_unit);
}

double Cell::rate_of(MaskStream stream) const {
  const std::array rates{spec_.dropout,    spec_.input_dropout, spec_.recurrent_dropout,
                         spec_.zoneout[0], spec_.zoneout[1],    spec_.highway_dropout};
  return rates.at(static_cast<int>(stream));
}

Symbol Cell::random_mask(MaskStream stream, Index width, double kept, Index first_unit) {
  const auto [entry, is_new] = masks_.try_emplace({stream, width, first_unit});
  if (!is_new) return entry->second;
  const bool per_call = stream == MaskStream::kInput || stream == MaskStream::kRecurrent;
  // Both directions use the same mask on the output of the layer below.
  const int direction = stream == MaskStream::kBetweenLayers ? 0 : wiring_.direction;
  const int number = (layer() * 2 + direction) * 8 + static_cast<int>(stream);
  entry->second =
      mask(width, {per_call ? Mask::Kind::kPerCall : Mask::Kind::kPerStep, rate_of(stream), kept,
                   static_cast<std::uint64_t>(number), first_unit});
  return entry->second;
}

void Cell::gate_product(const std::string& kind, const std::vector<Symbol>& operands,
                        const std::vector<Gate>& gates, RowRange rows) {
  if (!spec_.layer_norm) {
    product("weight_" + kind, operands, gates, rows);
    return;
  }
  std::vector<Gate> raw_gates;
  raw_gates.reserve(gates.size());
  for (const Gate target : gates) raw_gates.push_back(gate(width(target)));
  product("weight_" + kind, operands, raw_gates, rows);

  std::vector<Symbol> raw;
  raw.reserve(gates.size());
  for (const Gate raw_gate : raw_gates) raw.push_back(sum(raw_gate));
  add_normalised("gain_" + kind, raw, gates, rows);
}

}  // namespace rnnfast
