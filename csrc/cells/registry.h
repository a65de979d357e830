// Lists the built-in cells, and every pointwise stage that a device must compile for them.
#pragma once

#include "cells/gru.h"
#include "cells/highway_lstm.h"
#include "cells/linear.h"
#include "cells/lstm.h"
#include "cells/residual_lstm.h"
#include "cells/rhn.h"
#include "cells/rnn.h"
#include "graph/option_maths.h"
#include "graph/registry.h"

namespace rnnfast {

inline constexpr std::array kCells{
    CellEntry{"RNN", declare_rnn},
    CellEntry{"GRU", declare_gru},
    CellEntry{"LSTM", declare_lstm},
    CellEntry{"HighwayLSTM", declare_highway_lstm},
    CellEntry{"ResidualLSTM", declare_residual_lstm},
    CellEntry{"RHN", declare_rhn},
    CellEntry{"Linear", declare_linear},
};

template <class... Maths>
struct MathsList {};

using AllMaths = MathsList<Tanh, Relu, Sigmoid, GruReset, GruUpdate, LstmMemory, LstmOutput,
                           HighwayCarry, ResidualOutput, Copy, Add, AddScaled, Dropout, Reset,
                           Zoneout, CoupledHighway, Highway>;

// Returns kCells and AllMaths in the form that `plan_stack` takes.
CellRegistry built_in_cells();

}  // namespace rnnfast
