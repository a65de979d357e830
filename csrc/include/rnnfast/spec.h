// A stack's description. The fields mirror the Python layers' arguments.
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
  bool state_per_layer = false;     // one state array per layer, as unequal widths need

  bool bias = true;
  bool bidirectional = false;
  bool layer_norm = false;
  std::string skip;  // "", "residual" or "highway"
  bool skip_coupled = true;
  double dropout = 0;
  double input_dropout = 0;
  double recurrent_dropout = 0;
  std::array<double, 2> zoneout{};  // h, c

  std::string precision;  // "", "bfloat16" or "int8"

  std::string nonlinearity = "tanh";  // RNN
  int order = 1;
  bool reset_after = true;  // GRU
  Index proj_size = 0;      // the LSTMs
  bool peephole = false;
  double highway_dropout = 0;
  int depth = 1;  // RHN
  bool coupled = true;

  [[nodiscard]] int layers() const { return static_cast<int>(hidden_sizes.size()); }
  [[nodiscard]] int directions() const { return bidirectional ? 2 : 1; }
};

}  // namespace rnnfast
