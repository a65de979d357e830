#include "platform/contention.h"

#include <algorithm>
#include <atomic>
#include <limits>

namespace rnnfast {
namespace {

using std::chrono::milliseconds;

// Several of the scheduler's time slices, so that one interruption decides nothing.
constexpr Clock::duration kWindow = milliseconds(30);
constexpr Clock::duration kMaxBackoff = milliseconds(8000);

std::atomic<int> fewer_threads{1};
std::atomic<Clock::time_point> backoff_end{Clock::time_point::min()};
std::atomic<Clock::duration> last_backoff{};

void back_off(int threads, Clock::duration lost) {
  // Trying all the threads again may lose as much again, so that is done ever more seldom.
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

void report_region(int threads, Clock::duration took, Clock::duration waited) {
  thread_local Clock::duration total{};
  thread_local Clock::duration lost{};
  total += took;
  lost += waited;
  if (total < kWindow) return;
  // Waiting half the time, the threads do no more than half of them would.
  if (lost * 100 > total * 55) back_off(threads, lost);
  total = lost = {};
}

int uncontended_threads() {
  return Clock::now() < backoff_end.load() ? fewer_threads.load() : std::numeric_limits<int>::max();
}

}  // namespace rnnfast
