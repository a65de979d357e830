// The engine's own threads, for the parallel regions that OpenMP does not serve.
//
// A region takes idle threads from one process-wide list, so regions from several callers share
// them. After its work a thread watches for more for 2 ms, which spans the gaps between a training
// step's regions, and then sleeps. With OMP_WAIT_POLICY=passive it sleeps at once.
#pragma once

namespace rnnfast {

// Returns whether OMP_WAIT_POLICY asks that waiting threads sleep.
bool waits_passively();

using PoolTask = void (*)(const void* context, int rank, int size) noexcept;

// Runs `task` on up to `threads` threads at once, of which the caller is rank 0, and waits for them
// all. There are fewer if the system will start no more, or if the pool has `limit` - 1 already,
// and only one inside another task.
void run_on_pool(int threads, int limit, PoolTask task, const void* context);

}  // namespace rnnfast
