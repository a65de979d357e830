// The options that shape a graph: the Spec of a stack, its validation, and the Mode of a call.
#pragma once

#include "rnnfast/spec.h"

namespace rnnfast {

// These limits are far above any model in use. They keep sizes from overflowing, and planning
// quick.
constexpr Index kMaxWidth = Index{1} << 22;
constexpr Index kMaxDepth = 1024;
constexpr Index kMaxValues = Index{1} << 18;  // in all the graphs of a stack

// The options that vary between calls on one stack. Each combination has its own plan.
struct Mode {
  bool record = false;    // save what BPTT needs
  bool training = false;  // apply dropout, and random zoneout masks
  bool resets = false;
  bool cells = false;  // also return the top layer's c
};

// Throws std::invalid_argument for a size or rate that is out of range, or an unknown skip.
void validate(const Spec& spec);

}  // namespace rnnfast
