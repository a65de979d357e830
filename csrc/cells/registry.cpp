#include "cells/registry.h"

#include "cells/gru.h"
#include "cells/highway_lstm.h"
#include "cells/linear.h"
#include "cells/lstm.h"
#include "cells/residual_lstm.h"
#include "cells/rhn.h"
#include "cells/rnn.h"

namespace rnnfast {

DeclareStep built_in_cell(const std::string& name) {
  if (name == "RNN") return declare_rnn;
  if (name == "GRU") return declare_gru;
  if (name == "LSTM") return declare_lstm;
  if (name == "HighwayLSTM") return declare_highway_lstm;
  if (name == "ResidualLSTM") return declare_residual_lstm;
  if (name == "RHN") return declare_rhn;
  if (name == "Linear") return declare_linear;
  throw std::invalid_argument("unknown cell '" + name + "'");
}

}  // namespace rnnfast
