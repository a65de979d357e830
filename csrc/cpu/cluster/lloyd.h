// Lloyd's iteration.
#pragma once

#include "cpu/cluster/centres.h"

namespace rnnfast {

struct LloydSettings {
  Index most_steps = 1;
  double tolerance = 0;    // of the centres' squared shift, as a share of the mean variance
  bool spherical = false;  // centres are kept at unit length
  bool prune = true;
};

struct LloydArrays {
  const double* weights;  // for each point
  double* masses;        // for each centre: in, the weight of earlier batches; out, with this one's
  std::int32_t* labels;  // out, for the final centres
  double* distances;     // out, squared
};

// Moves the centres, and returns the number of steps taken.
template <class T>
Index lloyd(Centres<T>& centres, const LloydSettings& settings, const LloydArrays& arrays);

}  // namespace rnnfast
