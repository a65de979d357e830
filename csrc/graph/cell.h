// The interface with which a cell declares its step, forward only. Dropout, zoneout, resets and
// layer norm are applied here, once for all cells.
#pragma once

#include <functional>
#include <map>

#include "graph/builder.h"
#include "graph/options.h"

namespace rnnfast {

// A layer's state has parts, numbered as in the Python tuple. The built-in cells use these two.
constexpr int kH = 0;
constexpr int kC = 1;

// Says which layer and direction a cell is, and which sequence arrays it reads.
struct LayerWiring {
  int layer = 0;
  int direction = 0;
  Index input_width = 0;
  int input_array = 0;
  int lower_cells_array = 0;
};

// Each kind of mask has its own stream of random numbers.
enum class MaskStream : std::uint8_t {
  kBetweenLayers,
  kInput,
  kRecurrent,
  kZoneoutH,
  kZoneoutC,
  kHighway
};

class Cell : public Builder {
 public:
  Cell(Catalogue& catalogue, const Spec& spec, Mode mode, const LayerWiring& wiring);

  [[nodiscard]] const Spec& spec() const { return spec_; }
  [[nodiscard]] int layer() const { return wiring_.layer; }
  [[nodiscard]] Index hidden() const { return spec_.hidden_sizes[layer()]; }

  // Returns the layer's input.
  Symbol x();
  // Returns the half of x that the same direction wrote in a bidirectional layer below; otherwise
  // all of x.
  Symbol own_x();
  // Returns the new c of the layer below, in the same direction.
  Symbol lower_cells();
  [[nodiscard]] bool reads_lower_cells() const { return reads_lower_cells_; }

  // Declares a state, and returns its value from the previous step, or `start` after a reset.
  // Further calls for the same part append columns to it.
  Symbol state(int part, Symbol start);
  Symbol state(int part, Index width) { return state(part, constant(graph(), 0, width)); }
  // Sets the next value of a state, and returns it after zoneout.
  Symbol update(Symbol state, Symbol next, MaskStream zoneout = MaskStream::kZoneoutH);
  // Sets the next value of a state without zoneout, for states that are a history.
  void set_next(Symbol state, Symbol next);
  // Returns the width of each part of the state.
  [[nodiscard]] const std::vector<Index>& state_widths() const { return state_widths_; }

  // These add weight_ih × x and weight_hh × operands to the gates, with dropout and layer norm.
  void input_product(const std::vector<Gate>& gates);
  void recurrent_product(const std::vector<Symbol>& operands, const std::vector<Gate>& gates,
                         RowRange rows = {}, const std::string& tag = "");
  // Returns x after input dropout.
  Symbol gate_input();
  // Returns the symbol after dropout, in training.
  Symbol drop(Symbol symbol, MaskStream stream, Index first_unit = 0);
  // Adds a bias to the gates, unless the layer has no biases.
  void bias(const std::string& name, const std::vector<Gate>& gates);
  // Returns gain_c * LayerNorm(c) + bias_c if the layer has layer norm, and otherwise c.
  Symbol normalised_cells(Symbol c);

  // A cell that has a c sets this to the new one, for the layer above and for the caller.
  std::optional<Symbol> cells;

 private:
  Symbol layer_input(Index width, Index column);
  [[nodiscard]] double rate_of(MaskStream stream) const;
  Symbol random_mask(MaskStream stream, Index width, double kept, Index first_unit);
  void gate_product(const std::string& kind, const std::vector<Symbol>& operands,
                    const std::vector<Gate>& gates, RowRange rows);

  const Spec& spec_;
  Mode mode_;
  LayerWiring wiring_;
  std::optional<Symbol> x_;
  std::optional<Symbol> gate_input_;
  // The masks are keyed by their stream, width and first unit.
  std::map<std::tuple<MaskStream, Index, Index>, Symbol> masks_;
  bool reads_lower_cells_ = false;
  std::map<Value, std::size_t> state_indices_;  // into Graph::states
  std::vector<Index> state_widths_;
};

// Declares one step on the cell, and returns its output. It is called for each layer, direction and
// mode, and must add the same parameters and slices in every mode.
using DeclareStep = std::function<Symbol(Cell&)>;

}  // namespace rnnfast
