// The calls that differ between operating systems. system_posix.cpp has those of Linux and macOS,
// and system_windows.cpp those of Windows.
#pragma once

#include <chrono>
#include <cstddef>

#include "platform/machine.h"

namespace rnnfast {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

// Returns memory that is aligned to a cache line, or null.
void* allocate_aligned(std::size_t bytes);
void free_aligned(void* data);

// Returns fresh pages, which are huge ones where the system grants those freely, or null.
void* map_pages(std::size_t bytes);
void unmap_pages(void* data, std::size_t bytes);

// Has the handlers, of which any may be null, run around every fork. Windows has no fork.
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) noexcept;

// Returns one performance core's share of its L2 cache, or at most 0 if the system does not say.
Index reported_l2_bytes();
Index physical_memory_bytes();
// Fills in the counts of the processors and cores that this process may run on.
Machine count_cores();
// Counts the processors that this process may run on. On macOS and Windows, efficiency cores are
// left out, because a team runs at the pace of its slowest thread.
Index usable_processors();

// With OMP_PROC_BIND, OpenMP binds the main thread to one place, and new threads and processes
// inherit that. This lets the calling thread run in all of OpenMP's places.
void unbind_thread();

// Returns the processor time that the calling thread has used.
std::chrono::nanoseconds thread_time();

}  // namespace rnnfast
