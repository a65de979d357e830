// Minimal fibers for the emulated threads. swapcontext makes a system call on each switch, which is
// far too slow here.
#pragma once

#include <cstddef>

namespace emulator {

// Saves the running fiber's stack pointer in `from`, and resumes the fiber at `to`.
extern "C" void switch_fiber(void** from, void* to);

// Returns the stack pointer of a new fiber that will run `entry`, which must never return.
void* new_fiber(std::byte* stack_top, void (*entry)());

}  // namespace emulator
