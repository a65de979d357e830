// Lloyd's iteration.
#pragma once

#include "cpu/cluster/centres.h"

namespace rnnfast {

// Moves the centres, and returns the number of steps taken.
template <class T>
Index lloyd(Centres<T>& centres, const LloydSettings& settings, const LloydArrays& arrays);

}  // namespace rnnfast
