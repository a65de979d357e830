// Detects the processor's instruction-set extensions at run time.
#pragma once

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace rnnfast {

#ifdef __x86_64__
inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

inline bool has_avx512() {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
}

inline bool has_avx512_vnni() { return __builtin_cpu_supports("avx512vnni"); }
inline bool has_avx512_bf16() { return __builtin_cpu_supports("avx512bf16"); }

// This reads CPUID directly, because __builtin_cpu_supports lacks the name before Clang 19.
inline bool has_avx_vnni() {
  static const bool has = [] {
    unsigned features = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
           (features & 1U << 4) != 0;
  }();
  return has;
}
#endif

// On a Xeon, the bfloat16 dot product has half the multiply-add throughput of float32 FMA.
inline bool is_bfloat16_fast() {
#ifdef __x86_64__
  return !__builtin_cpu_is("intel");
#else
  return false;
#endif
}

inline bool has_arm_dot_product() {
#ifdef __ARM_FEATURE_DOTPROD
  return true;
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace rnnfast
