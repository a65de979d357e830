#include "platform/contention.h"

#include <algorithm>
#include <atomic>
#include <limits>

namespace rnnfast {
namespace {

using std::chrono::milliseconds;

// The window spans several scheduler time slices, so that one preemption cannot trigger a back-off.
constexpr Clock::duration kWindow = milliseconds(30);
constexpr Clock::duration kMaxBackoff = milliseconds(8000);

std::atomic<int> fewer_threads{1};
std::atomic<Clock::time_point> backoff_end{Clock::time_point::min()};
std::atomic<Clock::duration> last_backoff{};

void back_off(int threads, Clock::duration lost) {
  // Returning to all the threads may lose as much time again, so repeated back-offs get longer.
  const Clock::time_point now = Clock::now();
  const Clock::duration before = last_backoff;
  const bool again = now < backoff_end.load() + before;
  const Clock::duration length =
      std::max(again ? std::min(2 * before, kMaxBackoff) : Clock::duration{},
               std::min(8 * lost, kMaxBackoff));
  last_backoff = length;
  fewer_threads = std::max(std::min(threads, uncontended_threads()) / 2, 1);
  backoff_end = now + length;
}

}  // namespace

void report_region(int threads, RegionTimes times) {
  thread_local RegionTimes total{};
  total = {total.took + times.took, total.waited + times.waited, total.preempted + times.preempted};
  if (total.took < kWindow) return;
  // Threads that wait more than half the time do less than half as many threads would.
  if (total.waited * 100 > total.took * 55 && total.preempted * 5 > total.took) {
    back_off(threads, total.waited);
  }
  total = {};
}

int uncontended_threads() {
  return Clock::now() < backoff_end.load() ? fewer_threads.load() : std::numeric_limits<int>::max();
}

}  // namespace rnnfast
