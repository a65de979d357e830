// The interface with which a cell declares its step. Dropout, zoneout, resets and layer norm are
// applied here, once for all cells.
#pragma once

#include <map>

#include "graph/builder.h"
#include "graph/options.h"

namespace rnnfast {

// The parts of a layer's state, in the order of the Python tuple.
enum class StatePart : std::uint8_t { kH, kC };

// Says which layer and direction a cell is, and which sequence arrays it reads.
struct LayerWiring {
  int layer = 0;
  int direction = 0;
  Index input_width = 0;
  int input_array = 0;
  int lower_cells_array = 0;
};

class Cell : public Builder {
 public:
  Cell(Catalogue& catalogue, const Spec& spec, Mode mode, const LayerWiring& wiring);

  [[nodiscard]] const Spec& spec() const { return spec_; }
  [[nodiscard]] int layer() const { return wiring_.layer; }
  [[nodiscard]] Index hidden() const { return spec_.hidden_sizes[layer()]; }

  // Returns the layer's input.
  Value x();
  // Returns the half of x that the same direction wrote in a bidirectional layer below; otherwise
  // all of x.
  Value own_x();
  // Returns the new c of the layer below, in the same direction.
  Value lower_cells();
  [[nodiscard]] bool reads_lower_cells() const { return reads_lower_cells_; }

  // Declares a state, and returns its value from the previous step. Further calls for the same part
  // append columns to it.
  Value state(StatePart part, Index width);
  // Sets the next value of a state, with zoneout. A cell must finish reading a state before it
  // computes the next value, because the two share one gradient buffer.
  void update(Value state, Value next);
  // Sets the next value of `older` to `newer` without zoneout, for states that are a history.
  void shift(Value older, Value newer);
  // Returns the layer's output: the new h or c, after zoneout.
  [[nodiscard]] std::optional<Value> result(StatePart part) const;
  void set_result(Value value) { results_[StatePart::kH] = value; }
  [[nodiscard]] Index state_width(StatePart part) const;

  // These add weight_ih × x and weight_hh × operands to the gates, with dropout and layer norm.
  void input_product(const std::vector<Gate>& gates);
  void recurrent_product(const std::vector<Value>& operands, const std::vector<Gate>& gates,
                         RowRange rows = {}, const std::string& tag = "");
  // Returns x after input dropout.
  Value gate_input();
  // Adds a bias to the gates, unless the layer has no biases.
  void bias(const std::string& name, const std::vector<Gate>& gates);
  // Returns gain_c * LayerNorm(c) + bias_c if the layer has layer norm, and otherwise c.
  Value normalised_cells(Value c);

 private:
  enum class MaskStream : std::uint8_t {
    kBetweenLayers,
    kInput,
    kRecurrent,
    kZoneoutH,
    kZoneoutC,
    kHighway
  };
  struct StateSlot {
    std::size_t index;  // into Graph::states
    StatePart part;
  };

  Value layer_input(Index width, Index column);
  Value drop(Value value, double rate, MaskStream stream, Index first_unit = 0);
  [[nodiscard]] Mask random_mask(MaskStream stream, double rate) const;
  void gate_product(const std::string& kind, const std::vector<Value>& operands,
                    const std::vector<Gate>& gates, RowRange rows);
  void set_next(Value state, Value next);

  const Spec& spec_;
  Mode mode_;
  LayerWiring wiring_;
  std::optional<Value> x_;
  std::optional<Value> gate_input_;
  std::optional<Value> recurrent_mask_;
  bool reads_lower_cells_ = false;
  std::map<Value, StateSlot> slots_;
  std::map<StatePart, Index> state_widths_;
  std::map<StatePart, Value> results_;
};

}  // namespace rnnfast
