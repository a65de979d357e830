#include "platform/limits.h"

#include <algorithm>
#include <fstream>
#include <limits>

#include "platform/system.h"

namespace rnnfast {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// Cgroup v2 has "QUOTA PERIOD" or "max PERIOD" in one file. Cgroup v1 has two files, and -1 for
// "max".
double quota_of(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kUnlimited;
}

// Cgroup v2 has a count of bytes or "max". Cgroup v1 has a huge count for "max".
double memory_limit_of(const std::string& folder) {
  double bytes = 0;
  if (!(std::ifstream(folder + "/memory.max") >> bytes)) {
    std::ifstream(folder + "/memory.limit_in_bytes") >> bytes;
  }
  return bytes > 0 ? bytes : kUnlimited;
}

// Returns the least of the limits that `limit_of` reads for this process's groups of `controller`.
double least_limit(const std::string& root, const std::string& controller,
                   double (*limit_of)(const std::string& folder)) {
  const std::string unified = root + "/sys/fs/cgroup";
  const std::string separate = unified + "/" + controller;
  const std::string listed = "," + controller + ",";
  double least = kUnlimited;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(listed) == std::string::npos)
      continue;
    const std::string& mount = controllers.empty() ? unified : separate;
    // The limit of every ancestor group applies, and a container may see its own group as the root.
    for (std::size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      least = std::min(least, limit_of(mount + path));
    }
  }
  return least;
}

}  // namespace

Index memory_limit_bytes(const std::string& root) {
  const auto physical = static_cast<double>(physical_memory_bytes());
  return static_cast<Index>(std::min(physical, least_limit(root, "memory", memory_limit_of)));
}

double cpu_quota(const std::string& root) { return least_limit(root, "cpu", quota_of); }

}  // namespace rnnfast
