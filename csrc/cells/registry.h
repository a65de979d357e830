// Finds a built-in cell by name.
#pragma once

#include "graph/cell.h"

namespace rnnfast {

// `name` is that of the Python class. Throws std::invalid_argument for any other.
DeclareStep built_in_cell(const std::string& name);

}  // namespace rnnfast
