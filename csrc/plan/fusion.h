// Joins common pairs of pointwise nodes, which saves the interpreter a pass over a temporary.
#pragma once

#include "plan/dataflow.h"

namespace rnnfast {

// Fusion never changes a result's bits. Inference can fuse more than training does, and the two
// must agree.
void fuse(Dataflow& flow);

}  // namespace rnnfast
