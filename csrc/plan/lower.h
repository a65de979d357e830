// Lowers a Graph to a Program: hoists work out of the recurrence, derives BPTT, orders the nodes
// and assigns storage.
#pragma once

#include "plan/program.h"

namespace rnnfast {

// `lanes` is the number of elements in a cache line. With `record`, the program includes BPTT.
Program lower(Graph graph, const std::vector<Index>& vector_starts, Index lanes, bool record);

}  // namespace rnnfast
