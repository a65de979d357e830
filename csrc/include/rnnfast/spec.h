// Describes a stack of recurrent layers. The fields mirror the arguments of the Python layers.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace rnnfast {

using Index = std::int64_t;

struct Spec {
  std::string cell;
  Index input_size = 0;
  std::vector<Index> hidden_sizes;  // one per layer
  bool state_per_layer = false;     // one state array per layer; required for unequal widths

  bool bias = true;
  bool bidirectional = false;
  bool layer_norm = false;
  std::string skip;  // "", "residual" or "highway"
  bool skip_coupled = true;
  double dropout = 0;
  double input_dropout = 0;
  double recurrent_dropout = 0;
  std::array<double, 2> zoneout{};  // the rates for h and c

  std::string precision;  // "", "bfloat16" or "int8"

  std::string nonlinearity = "tanh";  // for the RNN, as is `order`
  int order = 1;
  bool reset_after = true;  // for the GRU
  Index proj_size = 0;      // for the LSTMs, as are the next two
  bool peephole = false;
  double highway_dropout = 0;
  int depth = 1;  // for the RHN, as is `coupled`
  bool coupled = true;

  [[nodiscard]] int layers() const { return static_cast<int>(hidden_sizes.size()); }
  [[nodiscard]] int directions() const { return bidirectional ? 2 : 1; }
};

}  // namespace rnnfast
