// Compiles a group of pointwise nodes to the instructions of one stage.
#pragma once

#include "plan/storage.h"

namespace rnnfast {

StageOp compile_stage(const Graph& graph, const Storage& storage, const Group& group);

}  // namespace rnnfast
