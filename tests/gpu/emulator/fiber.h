// Switching stacks. swapcontext makes a system call each time, which is far too slow here.
#pragma once

#include <cstddef>

namespace emulator {

// Stores the running fiber's place in `from`, and goes on from `to`.
extern "C" void switch_fiber(void** from, void* to);

// A place from which `entry` starts. It must never return.
void* new_fiber(std::byte* stack_top, void (*entry)());

}  // namespace emulator
