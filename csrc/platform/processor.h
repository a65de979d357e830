// Access to the processor's floating-point mode and spin-wait hint.
#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace rnnfast {

// Sets the calling thread's floating-point mode for a scope, and then restores the previous one.
class FloatMode {
 public:
  // The kernels round to nearest, never trap, and flush subnormals to zero. Subnormals are up to a
  // hundred times slower, and a vanishing gradient produces millions of them.
#ifdef __x86_64__
  static constexpr std::uint64_t kKernels = 0x9FC0;
#else
  static constexpr std::uint64_t kKernels = 1U << 24;
#endif

  explicit FloatMode(std::uint64_t mode) : found_(current()) { set(mode); }
  ~FloatMode() { set(found_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

  static std::uint64_t current() noexcept {
    std::uint64_t mode = 0;
#ifdef __x86_64__
    mode = _mm_getcsr();
#elif defined(__aarch64__)
    asm volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
  }

 private:
  static void set([[maybe_unused]] std::uint64_t mode) {
#ifdef __x86_64__
    _mm_setcsr(static_cast<unsigned>(mode));
#elif defined(__aarch64__)
    asm volatile("msr fpcr, %0" : : "r"(mode));
#endif
  }

  std::uint64_t found_;
};

inline void spin_hint() {
#ifdef __x86_64__
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace rnnfast
