// Asks the operating system what hardware there is, and how much of it this process may use.
#pragma once

#include <string>

#include "base/index.h"

namespace rnnfast {

// Returns the size of one core's L2 cache, or 1 MiB if the system does not report it.
Index l2_bytes();

// Counts every processor of the machine, whatever this process's affinity mask.
Index configured_processors();

Index physical_memory_bytes();

// Returns the cgroup CPU quota in cores, or infinity if there is none. `root` is prepended to /proc
// and /sys, for tests.
double cpu_quota(const std::string& root = "");

}  // namespace rnnfast
