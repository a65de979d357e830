// Lowers a Graph to a Program: assigns storage, hoists work out of the recurrence, and derives
// BPTT.
#pragma once

#include "graph/registry.h"
#include "plan/storage.h"

namespace rnnfast {

// `lanes` is the number of elements in a cache line. With `record`, the program includes BPTT.
Program lower(const Graph& graph, MathsTypes maths, const std::vector<Index>& vector_starts,
              Index lanes, bool record);

// The rest is shared by lower.cpp and lower_backward.cpp.
StageOp stage_op(const StageNode& stage, MathsTypes maths, const Storage& storage);
NormOp norm_op(const NormNode& norm, const Storage& storage);

void lower_backward(const Graph& graph, MathsTypes maths, Storage& storage, Program& program);

}  // namespace rnnfast
