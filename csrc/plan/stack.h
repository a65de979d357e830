// A whole stack as a list of passes over the sequence: layers, directions and skips.
#pragma once

#include "graph/registry.h"
#include "plan/program.h"

namespace rnnfast {

// The sequences that ports name. The caller brings the first three; the rest lie between passes.
constexpr int kInputArray = 0;
constexpr int kOutputArray = 1;
constexpr int kCellsArray = 2;
constexpr int kFirstInnerArray = 3;
constexpr int kSequenceArrays = 8;

// A state array is (slots, batch, width).
struct StateShape {
  Index slots = 0;
  Index width = 0;
};

struct Plan {
  Catalogue catalogue;  // the same in every mode
  std::vector<Program> passes;
  // Where each leg's passes begin, and the last's end. A leg goes through time block by block. It
  // is a layer and its skip, or one pass where a reversed one makes the next wait for its end.
  std::vector<Index> pipeline_starts{0};
  std::array<Index, kSequenceArrays> widths{};  // 0 for an array that is not used
  std::vector<StateShape> states;
};

// Throws std::invalid_argument for a spec that cannot be built.
Plan plan_stack(const CellRegistry& registry, const Spec& spec, Mode mode, Index lanes);

}  // namespace rnnfast
