// Reads the limits that the system and the process's cgroups set on memory and processor time.
#pragma once

#include <string>

#include "base/index.h"

namespace rnnfast {

// Returns the physical memory, or the cgroup's limit if that is less. `root` is prepended to /proc
// and /sys, for tests.
Index memory_limit_bytes(const std::string& root = "");

// Returns the cgroup CPU quota in cores, or infinity if there is none.
double cpu_quota(const std::string& root = "");

}  // namespace rnnfast
