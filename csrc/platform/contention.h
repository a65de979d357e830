// Backs off to fewer threads while other processes compete for the cores. A team runs at the pace
// of its slowest thread, so one that is preempted can make it far slower than a single thread.
//
// Once parallel regions have run for 30 ms, more than 55% of it spent waiting halves the thread
// count for 8 times the time lost. For example, 8 threads that waited for 20 ms of 30 become 4 for
// 160 ms. If that recurs within 160 ms of their return, the back-off doubles, up to 8 s. Threads
// also wait when work is uneven, so they must have been kept off their cores for 20% of the time.
#pragma once

#include <chrono>

namespace rnnfast {

using Clock = std::chrono::steady_clock;

struct RegionTimes {
  Clock::duration took;
  Clock::duration waited;     // by the calling thread, for the others
  Clock::duration preempted;  // in all the threads together
};

// `threads` is the thread count without any back-off.
void report_region(int threads, RegionTimes times);

// Returns the current cap on the thread count, which is INT_MAX outside a back-off.
int uncontended_threads();

}  // namespace rnnfast
