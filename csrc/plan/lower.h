// Lowers a Graph to a Program: hoists work out of the recurrence, derives BPTT, orders the nodes
// and assigns storage.
#pragma once

#include "plan/program.h"
#include "plan/wanted.h"

namespace rnnfast {

// `lanes` is the number of elements in a cache line. With a filter, the program includes the
// part of BPTT that the filter keeps.
Program lower(Graph graph, const std::vector<Index>& vector_starts, Index lanes,
              const GradientFilter* filter);

}  // namespace rnnfast
