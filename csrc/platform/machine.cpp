#include "platform/machine.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <vector>

#include "platform/limits.h"
#include "platform/system.h"

namespace rnnfast {
namespace {

// Reads a list such as "0-3,8". The result is empty if there is no such file.
std::set<Index> read_list(const std::string& path) {
  constexpr Index kMaxProcessors = 8192;
  std::set<Index> found;
  std::ifstream file(path);
  for (Index first = 0; file >> first; file.ignore()) {
    Index last = first;
    if (file.peek() == '-') file.ignore() >> last;
    for (; first <= std::min(last, kMaxProcessors); ++first) found.insert(first);
  }
  return found;
}

Machine detect() {
  Machine found = count_cores();
  if (const Index reported = reported_l2_bytes(); reported > 0) found.l2_bytes = reported;
  found.quota = cpu_quota();
  return found;
}

Machine& in_use() {
  static Machine described = detect();
  return described;
}

}  // namespace

const Machine& machine() { return in_use(); }

void use_machine(const std::optional<Machine>& described) {
  in_use() = described ? *described : detect();
}

Machine read_linux_cores(std::span<const Index> processors, const std::string& root) {
  const std::string devices = root + "/sys/devices/";
  const auto folder = [&](Index id) { return devices + "system/cpu/cpu" + std::to_string(id); };
  // Intel lists its efficiency cores. On ARM, they have a lower capacity.
  const std::set<Index> atoms = read_list(devices + "cpu_atom/cpus");
  struct Core {
    Index processor;
    Index capacity;
  };
  std::vector<Core> cores;
  std::set<Index> siblings;
  for (const Index id : processors) {
    if (siblings.contains(id)) continue;
    siblings.merge(read_list(folder(id) + "/topology/thread_siblings_list"));
    Index capacity = 1024;
    std::ifstream(folder(id) + "/cpu_capacity") >> capacity;
    cores.push_back({id, atoms.contains(id) ? 1 : capacity});
  }
  if (cores.empty()) return {};

  const Index best = std::ranges::max(cores, {}, &Core::capacity).capacity;
  const auto is_fast = [&](const Core& core) { return core.capacity * 5 >= best * 4; };
  const auto count_within = [&](const std::string& path) {
    const std::set<Index> listed = read_list(path);
    const Index count = std::ranges::count_if(
        cores, [&](const Core& core) { return listed.contains(core.processor); });
    return count > 0 ? count : std::ssize(cores);
  };
  return {.processors = std::ssize(processors),
          .cores = std::ssize(cores),
          .fast_cores = std::ranges::count_if(cores, is_fast),
          .cluster_cores =
              std::min<Index>(count_within(folder(processors[0]) + "/cache/index3/shared_cpu_list"),
                              count_within(devices + "system/node/node0/cpulist"))};
}

}  // namespace rnnfast
