#include "cpu/kernels/peak.h"

#include <chrono>

#include "cpu/kernels/kernels.h"
#include "platform/threads.h"

namespace rnnfast {

double multiply_add_peak() {
  using Clock = std::chrono::steady_clock;
  const Kernels<float>& kernel = kernels<float>();
  std::atomic<Index> done{0};
  const Clock::time_point start = Clock::now();
  parallel(thread_count(), [&](Worker& /*worker*/) {
    while (Clock::now() - start < std::chrono::milliseconds(20))
      done += kernel.spin_multiply_adds();
  });
  return 2 * static_cast<double>(done) /
         std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace rnnfast
