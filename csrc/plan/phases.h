// Groups ops into phases, and so decides where the barriers go.
//
// Each thread of a team owns the same columns of every buffer of a given width. A pointwise op
// reads only the columns that it writes, so it never waits. A matrix product or a layer norm reads
// whole rows. If the current phase has written such an input, a new phase begins, and the team
// passes a barrier between the two. The time loop adds one more barrier before each forward step,
// for h.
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

#include "plan/program.h"

namespace rnnfast {

class PhaseBuilder {
 public:
  void add(Op op);
  // Adds target = addend + the sum of operand × matrix over the terms. A very deep product is split
  // into several ops.
  void add_product(const Buffer& target, std::optional<Buffer> addend,
                   const std::vector<std::pair<Buffer, int>>& terms);
  Phases finish() { return std::move(phases_); }

 private:
  Phases phases_;
  std::vector<Buffer> written_;  // the buffers that the last phase writes
};

}  // namespace rnnfast
