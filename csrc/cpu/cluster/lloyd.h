// Lloyd's algorithm for K-means on the CPU.
#pragma once

#include "cpu/cluster/centres.h"
#include "cpu/cluster/communicator.h"

namespace rnnfast {

// Moves the centres in place, and returns the number of iterations. With several ranks, all must
// pass the same centres at the same scale, and no masses from earlier batches.
template <class T>
Index lloyd(Centres<T>& centres, const LloydSettings& settings, const LloydArrays& arrays,
            const Communicator& comm);

}  // namespace rnnfast
