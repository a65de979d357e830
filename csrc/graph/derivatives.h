// The derivative of each pointwise operation, written as more pointwise operations.
#pragma once

#include "graph/symbol.h"

namespace rnnfast {

// Appends the nodes that compute the gradient of each operand, given the gradient `d` of the
// node's target. An operand through which no gradient flows gets nothing. The caller drops the
// nodes that it does not need.
std::vector<std::optional<Symbol>> operand_gradients(const PointwiseNode& node, Symbol d);

}  // namespace rnnfast
