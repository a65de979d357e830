// Gives up threads while other work has the cores. A team runs at the pace of a member that has
// lost its core, which can be many times slower than one thread alone.
#pragma once

#include <chrono>

namespace rnnfast {

using Clock = std::chrono::steady_clock;

// After a region: how long it took, and for how much of that its caller waited for the others.
// `threads` is the count that holds on idle cores.
void report_region(int threads, Clock::duration took, Clock::duration waited);

// The most threads that pay at present.
int uncontended_threads();

}  // namespace rnnfast
