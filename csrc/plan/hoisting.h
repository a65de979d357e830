// Takes the work that does not depend on the state out of the recurrence.
#pragma once

#include "plan/dataflow.h"

namespace rnnfast {

// Sorts the graph's live nodes into kHoisted and kStep. A sum such as W x + U h + b becomes two:
// the hoisted W x + b, and a step that adds U h to it.
Dataflow hoist(Graph graph);

}  // namespace rnnfast
