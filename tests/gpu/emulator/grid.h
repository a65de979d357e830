// Runs a kernel's threads as fibers, one at a time.
//
// The order is as unfair as CUDA allows, so that a missing barrier gives a wrong result: a warp
// runs until it must wait for its block, and a block until a thread waits for another block. Warps
// and blocks go in reverse in every other launch. Shared memory starts as NaN.
#pragma once

#include <functional>

namespace emulator {

struct GridShape {
  unsigned blocks;
  unsigned threads;
  std::size_t shared_bytes;
  bool cooperative;
};

// Runs `thread` once for each thread of the grid. Aborts the process on a deadlock.
void run_grid(const GridShape& shape, const std::function<void()>& thread);

[[noreturn]] void fail(const char* reason);

}  // namespace emulator
