// Derives BPTT by reverse-mode differentiation of the forward sections.
#pragma once

#include "plan/dataflow.h"

namespace rnnfast {

// Fills the two backward sections and lists the parameters' gradients. The new nodes read forward
// values freely; plan/recomputation.h decides which of those are saved.
void differentiate(Dataflow& flow);

}  // namespace rnnfast
