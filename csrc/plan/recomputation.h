// Decides which forward values BPTT computes again, instead of reading them from memory.
//
// Masks are drawn again. A cheap operation is repeated if its operands are at hand anyway, and so
// is a costly one on a state, whose buffer already serves two steps. So an LSTM saves its four
// activated gates, c and h, and repeats tanh(c); a GRU saves z and repeats 1 - z.
#pragma once

#include "plan/dataflow.h"

namespace rnnfast {

// Whatever forward values the backward sections still read after this are saved.
void recompute_cheap_values(Dataflow& flow);

}  // namespace rnnfast
