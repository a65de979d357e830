#include "platform/features.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace rnnfast {

#ifdef __x86_64__
namespace {

// CPUID is read directly, because __builtin_cpu_supports needs a runtime library that Clang does
// not link on Windows.
struct Cpuid {
  Cpuid(unsigned leaf, unsigned subleaf) { __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d); }
  unsigned a = 0, b = 0, c = 0, d = 0;
};

bool has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

struct Features {
  Features() {
    const Cpuid basic(1, 0);
    const Cpuid extended(7, 0);
    const Cpuid newer(7, 1);
    // Registers can be used only if the operating system saves them.
    unsigned saved = 0;  // NOLINT(misc-const-correctness): the assembly writes it
    if (has_all(basic.c, bit_OSXSAVE)) asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    constexpr unsigned kYmmState = 0x06;
    constexpr unsigned kZmmState = 0xE6;
    avx2 = has_all(saved, kYmmState) && has_all(basic.c, bit_AVX | bit_FMA) &&
           has_all(extended.b, bit_AVX2);
    avx512 = avx2 && has_all(saved, kZmmState) &&
             has_all(extended.b, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW);
    avx512_vnni = avx512 && has_all(extended.c, bit_AVX512VNNI);
    avx512_bf16 = avx512 && has_all(newer.a, 1U << 5);
    avx_vnni = avx2 && has_all(newer.a, 1U << 4);
    is_intel = Cpuid(0, 0).b == signature_INTEL_ebx;
  }
  bool avx2, avx512, avx512_vnni, avx512_bf16, avx_vnni, is_intel;
};

const Features& features() {
  static const Features found;
  return found;
}

}  // namespace

bool has_avx2() { return features().avx2; }
bool has_avx512() { return features().avx512; }
bool has_avx512_vnni() { return features().avx512_vnni; }
bool has_avx512_bf16() { return features().avx512_bf16; }
bool has_avx_vnni() { return features().avx_vnni; }
bool is_bfloat16_fast() { return !features().is_intel; }
#else
bool is_bfloat16_fast() { return false; }
#endif

bool has_arm_dot_product() {
#ifdef __ARM_FEATURE_DOTPROD
  return true;
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace rnnfast
