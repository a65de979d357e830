// The limits on label ids that the beam search and its data structures share.
#pragma once

#include "base/index.h"

namespace rnnfast {

constexpr Index kMaxBeamClasses = Index{1} << 22;
// Stands for a missing label, node or rank.
constexpr Index kNoId = -1;

}  // namespace rnnfast
