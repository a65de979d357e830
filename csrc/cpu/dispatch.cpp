// Chooses the target at run time.
#include <algorithm>
#include <atomic>
#include <cctype>
#include <cstdlib>
#include <stdexcept>

#include "cpu/kernels.h"

namespace rnnfast {

#define RNNFAST_DECLARE_TARGET(name)    \
  namespace name {                      \
  extern const Kernels<float> kSingle;  \
  extern const Kernels<double> kDouble; \
  }
RNNFAST_DECLARE_TARGET(baseline)
RNNFAST_DECLARE_TARGET(avx2)
RNNFAST_DECLARE_TARGET(avx512)

namespace {

struct Target {
  const char* name;
  bool (*runs_here)();
  const Kernels<float>* single_kernels;
  const Kernels<double>* double_kernels;
};

constexpr std::array kTargets{
#ifdef RNNFAST_X86_TARGETS
    Target{"avx512",
           [] {
             return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
           },
           &avx512::kSingle, &avx512::kDouble},
    Target{"avx2", [] { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); },
           &avx2::kSingle, &avx2::kDouble},
#endif
    Target{"baseline", [] { return true; }, &baseline::kSingle, &baseline::kDouble},
};

std::atomic<const Target*> chosen{nullptr};

// An empty name takes the best.
const Target& find_target(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  std::string choices;
  for (const Target& target : kTargets) {
    if (!target.runs_here()) continue;
    if (name.empty() || name == target.name) return target;
    choices += (choices.empty() ? "" : ", ") + std::string(target.name);
  }
  throw std::invalid_argument("RNNFAST_ISA is '" + name + "', but this processor runs " + choices +
                              ": name one of those, or unset it");
}

const Target& target() {
  const Target* current = chosen.load();
  if (current == nullptr) {
    const char* forced = std::getenv("RNNFAST_ISA");  // NOLINT(concurrency-mt-unsafe)
    current = &find_target(forced != nullptr ? forced : "");
    chosen.store(current);
  }
  return *current;
}

}  // namespace

template <>
const Kernels<float>& kernels() {
  return *target().single_kernels;
}

template <>
const Kernels<double>& kernels() {
  return *target().double_kernels;
}

std::string current_target() { return target().name; }

std::vector<std::string> available_targets() {
  std::vector<std::string> names;
  for (const Target& candidate : kTargets) {
    if (candidate.runs_here()) names.emplace_back(candidate.name);
  }
  return names;
}

void use_target(const std::string& name) { chosen.store(&find_target(name)); }

}  // namespace rnnfast
