// Asks the operating system what hardware there is, and how much of it this process may use.
#pragma once

#include <string>

#include "base/index.h"

namespace rnnfast {

// Returns the size of one core's L2 cache, or 1 MiB if the system does not report it.
Index l2_bytes();

// Returns the physical memory, or the cgroup's limit if that is less. `root` is prepended to /proc
// and /sys, for tests.
Index memory_limit_bytes(const std::string& root = "");

// Returns the cgroup CPU quota in cores, or infinity if there is none.
double cpu_quota(const std::string& root = "");

}  // namespace rnnfast
