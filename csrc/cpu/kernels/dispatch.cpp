// Chooses, at run time, the target (instruction set) whose kernels are used.
#include <algorithm>
#include <atomic>
#include <cctype>
#include <cstdlib>
#include <stdexcept>

#include "cpu/kernels/kernels.h"
#include "platform/features.h"

namespace rnnfast {

#define RNNFAST_DECLARE_TARGET(name)    \
  namespace name {                      \
  extern const Kernels<float> kSingle;  \
  extern const Kernels<double> kDouble; \
  extern const NarrowKernels kNarrow;   \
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
  const NarrowKernels* narrow_kernels;
  bool (*has_int8)();
  bool (*has_bfloat16)() = [] { return false; };
};

// The targets of this build, best first. A sanitized build has only one.
constexpr std::array kTargets{
#ifdef RNNFAST_WITH_AVX512
    Target{"avx512", has_avx512, &avx512::kSingle, &avx512::kDouble, &avx512::kNarrow,
           has_avx512_vnni, has_avx512_bf16},
#endif
#ifdef RNNFAST_WITH_AVX2
    Target{"avx2", has_avx2, &avx2::kSingle, &avx2::kDouble, &avx2::kNarrow, has_avx_vnni},
#endif
#ifdef RNNFAST_WITH_BASELINE
    Target{"baseline", [] { return true; }, &baseline::kSingle, &baseline::kDouble,
           &baseline::kNarrow, has_arm_dot_product},
#endif
};

std::atomic<const Target*> chosen{nullptr};
std::atomic<std::optional<bool>> forced_native;

// An empty name selects the best target that this processor runs.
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

bool is_native(Precision precision) {
  const std::optional<bool> forced = forced_native;
  if (precision == Precision::kInt8) return target().has_int8() && forced.value_or(true);
  return precision == Precision::kBfloat16 && target().has_bfloat16() &&
         forced.value_or(is_bfloat16_fast());
}

void use_native(std::optional<bool> native) { forced_native = native; }

template <>
const GemmKernels<float>& gemm_kernels(Precision precision) {
  if (precision == Precision::kFull) return kernels<float>().full;
  const NarrowKernels& narrow = *target().narrow_kernels;
  const bool native = is_native(precision);
  if (precision == Precision::kInt8) return native ? narrow.native_int8 : narrow.int8;
  return native ? narrow.native_bfloat16 : narrow.bfloat16;
}

template <>
const GemmKernels<double>& gemm_kernels(Precision /*precision*/) {
  return kernels<double>().full;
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
