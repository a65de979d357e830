// Describes the hardware that this process may use. The schedule knows nothing else of it, so tests
// and benchmarks can describe a machine that they do not have.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>

#include "base/index.h"

namespace rnnfast {

struct Machine {
  Index processors = 1;             // hardware threads, counting each SMT sibling
  Index cores = 1;                  // physical cores
  Index fast_cores = 1;             // the cores, less any efficiency cores
  Index cluster_cores = 1;          // the cores that share an L3 cache and a NUMA node
  Index l2_bytes = Index{1} << 20;  // of one fast core
  double quota = std::numeric_limits<double>::infinity();  // the cgroup's limit, in cores
};

const Machine& machine();

// Replaces the description, or restores the real one. No call may be running.
void use_machine(const std::optional<Machine>& described);

// Counts the cores of these Linux processors. `root` is prepended to /sys, for tests.
Machine read_linux_cores(std::span<const Index> processors, const std::string& root = "");

}  // namespace rnnfast
