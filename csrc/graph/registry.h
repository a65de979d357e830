// The cells and pointwise maths that a planner may use. The caller supplies them, which keeps
// plan/ independent of cells/.
#pragma once

#include <span>
#include <string_view>
#include <typeindex>

#include "graph/cell.h"

namespace rnnfast {

struct CellEntry {
  std::string_view name;  // the name of the Python class
  void (*declare)(Cell&);
};

// The pointwise maths types, in the order in which each device compiled their kernels.
using MathsTypes = std::span<const std::type_index>;

struct CellRegistry {
  std::span<const CellEntry> cells;
  MathsTypes maths;
};

}  // namespace rnnfast
