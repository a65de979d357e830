// Chooses where a parallel region's threads come from: OpenMP, or the engine's own pool.
//
// OpenMP keeps a team for every thread that has called it, so only one calling thread uses it, and
// the others share the pool.
#pragma once

#include "platform/thread_pool.h"

namespace rnnfast {

bool has_openmp();

// Returns the thread count that OpenMP or the system suggests.
int suggested_threads();

// As `run_on_pool`. `limit` is the most threads that the process now uses for any region.
void run_on_threads(int threads, int limit, PoolTask task, const void* context);

}  // namespace rnnfast
