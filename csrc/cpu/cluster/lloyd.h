// Lloyd's iteration.
#pragma once

#include "cpu/cluster/centres.h"
#include "cpu/cluster/communicator.h"

namespace rnnfast {

// Moves the centres, and returns the number of steps taken. Shards must give the same centres in
// the same units, and no earlier masses.
template <class T>
Index lloyd(Centres<T>& centres, const LloydSettings& settings, const LloydArrays& arrays,
            const Communicator& comm);

}  // namespace rnnfast
