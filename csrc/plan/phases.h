// Orders the nodes into phases and stages, and so decides where the barriers go.
//
// Each thread of a team owns the same columns of every buffer of a given width. A pointwise op
// reads only the columns that it writes, so it never waits. A matrix product, a gather or a layer
// norm reads across the row. If it reads what the current phase writes, it goes in the next phase,
// and the team passes a barrier between the two. The time loop adds one more barrier before each
// forward step that reads across, for h.
//
// Example: a GRU of width 256 with reset_after = false, on two threads that own columns 0-127 and
// 128-255.
//
//   phase 1   z += U_z h; r += U_r h   reads all of h, which the previous step wrote
//             g = σ(r) * h             reads only the thread's own 128 columns
//   barrier
//   phase 2   m = U_n g + b_n          reads all 256 columns of g, which phase 1 wrote
//             h' = update(z, n, m, h)  reads only the thread's own columns
//
// That is two barriers a step. With reset_after = true every product reads h, so there is one phase
// and one barrier a step, as in a plain LSTM.
#pragma once

#include "plan/dataflow.h"

namespace rnnfast {

// The nodes that become one op: a stage of pointwise nodes of one width, or a single other node.
using Group = std::vector<const Node*>;
using PhaseGroups = std::vector<Group>;
// Each section's phases. They point into the dataflow.
using Order = std::array<std::vector<PhaseGroups>, kSections>;

Order order_nodes(const Dataflow& flow);

}  // namespace rnnfast
