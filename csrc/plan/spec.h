// A stack's description. The fields mirror the Python layers' arguments.
#pragma once

#include <string>
#include <vector>

#include "plan/maths.h"

namespace rnnfast {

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

// What differs between calls on one stack. Each combination has its own plan.
struct Mode {
  bool record = false;    // keep what BPTT needs
  bool training = false;  // draw the regularisers' masks
  bool resets = false;
  bool cells = false;  // also return the top layer's c
};

}  // namespace rnnfast
