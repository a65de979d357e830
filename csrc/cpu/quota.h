// The share of the processors that Linux's control groups allow this process.
#pragma once

#include <string>

namespace rnnfast {

// In cores; infinite without a quota. `root` comes before /proc and /sys.
double cpu_quota(const std::string& root = "");

}  // namespace rnnfast
