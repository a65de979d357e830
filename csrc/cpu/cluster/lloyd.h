// Lloyd's algorithm for K-means on the CPU.
#pragma once

#include "cpu/cluster/communicator.h"
#include "cpu/cluster/search.h"

namespace rnnfast {

// Moves the centres in place, and returns the number of iterations. The search is on these centres
// and `arrays.labels`. With several ranks, all must pass the same centres at the same scale, and no
// masses from earlier batches.
template <class T>
Index lloyd(Centres<T>& centres, Search<T>& search, const LloydSettings& settings,
            const LloydArrays& arrays, const Communicator& comm);

}  // namespace rnnfast
