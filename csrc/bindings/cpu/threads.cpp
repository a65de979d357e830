// Binds the thread count, and what tests and benchmarks need to study other machines.
#include "platform/threads.h"

#include "bindings/cpu/core.h"
#include "cpu/rnn/division.h"
#include "platform/critical_path.h"
#include "platform/limits.h"
#include "platform/system.h"
#include "platform/thread_source.h"

namespace rnnfast {
namespace {

// These are a Machine's fields, in order.
using MachineFields = std::tuple<Index, Index, Index, Index, Index, double>;

MachineFields fields_of(const Machine& host) {
  return {host.processors,    host.cores,    host.fast_cores,
          host.cluster_cores, host.l2_bytes, host.quota};
}

void use_described_machine(const std::optional<MachineFields>& fields) {
  if (!fields) {
    use_machine(std::nullopt);
    return;
  }
  const auto [processors, cores, fast_cores, cluster_cores, l2_bytes, quota] = *fields;
  for (const Index count : {processors, cores, fast_cores, cluster_cores}) {
    require_in_range("a count of cores is", count, 1, kMaxThreads);
  }
  require_in_range("l2_bytes is", l2_bytes, 1, Index{1} << 30);
  require(quota > 0, "the quota must be positive");
  use_machine(Machine{processors, cores, fast_cores, cluster_cores, l2_bytes, quota});
}

void force_described_division(const std::optional<std::array<int, 5>>& fields) {
  if (!fields) {
    force_division(std::nullopt);
    return;
  }
  for (const int count : *fields) require_in_range("a division has", count, 1, 8);
  const auto [shards, at_once, lanes, row_groups, column_parts] = *fields;
  force_division(Division{shards, at_once, lanes, row_groups, column_parts});
}

// Returns the seconds that parallel regions took since the last call, those of their critical
// paths, and those that all their threads worked.
std::tuple<double, double, double> measure_critical_path(bool is_on) {
  using Seconds = std::chrono::duration<double>;
  const auto [elapsed, path, work] = CriticalPath::measure(is_on);
  return {Seconds(elapsed).count(), Seconds(path).count(), Seconds(work).count()};
}

}  // namespace

void bind_threads(py::module_& module) {
  module.attr("MAX_THREADS") = kMaxThreads;
  module.def("set_thread_count", set_thread_count);
  module.def("thread_count", thread_count);
  module.def("is_thread_count_set", is_thread_count_set);
  module.def("has_openmp", has_openmp);
  module.def("unbind_thread", unbind_thread);
  module.def("machine", [] { return fields_of(machine()); });
  // Only tests and benchmarks call the rest.
  module.def("use_machine", use_described_machine);
  module.def("force_division", force_described_division);
  module.def("measure_critical_path", measure_critical_path);
  module.def("cpu_quota", cpu_quota);
  module.def("read_linux_cores", [](const std::vector<Index>& processors, const std::string& root) {
    return fields_of(read_linux_cores(processors, root));
  });
}

}  // namespace rnnfast
