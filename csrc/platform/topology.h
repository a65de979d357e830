// The share of the processors that Linux's control groups allow this process.
#pragma once

#include <string>

#include "base/index.h"

namespace rnnfast {

// Returns the size of one core's L2 cache, or 1 MiB if the system does not report it.
Index l2_bytes();

// Counts every processor of the machine, whatever this process's affinity mask.
Index configured_processors();

Index physical_memory_bytes();

// In cores; infinite without a quota. `root` comes before /proc and /sys.
double cpu_quota(const std::string& root = "");

}  // namespace rnnfast
