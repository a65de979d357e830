// Declares a user's step on a Cell, in the form that a built-in cell would have.
//
// Slices and joins are pushed into the weights. For example,
//
//   i, f = split(concatenate([x, h]) @ w.T + b, 2)
//
// becomes two gates, each the sum of a product with x, a product with h and half of b. Nothing is
// copied at run time, and the planner can hoist the products with x.
//
// A pass from the last node to the first finds the pieces of each node that are read. A pass in the
// other direction computes each piece by itself, keeping sums open for as long as they have one
// reader.
#pragma once

#include "graph/cell.h"
#include "graph/definition.h"

namespace rnnfast {

// Takes a definition for each layer. Throws std::invalid_argument if one is invalid.
DeclareStep defined_cell(std::vector<Definition> layers);

}  // namespace rnnfast
