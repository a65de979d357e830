// What the forward and backward halves of `lower` share.
#pragma once

#include "plan/storage.h"

namespace rnnfast {

StageOp stage_op(const StageNode& stage, const Storage& storage);
NormOp norm_op(const NormNode& norm, const Storage& storage);

void lower_backward(const Graph& graph, Storage& storage, Program& program);

}  // namespace rnnfast
