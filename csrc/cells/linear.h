// The linear layer y = W x + b. It is a cell without state, so that output layers use the same GEMM
// and threads.
#pragma once

#include "graph/cell.h"

namespace rnnfast {

inline Symbol declare_linear(Cell& cell) {
  const Gate y = cell.gate(cell.hidden());
  cell.product("weight", {cell.x()}, {y});
  cell.bias("bias", {y});
  return cell.sum(y);
}

}  // namespace rnnfast
