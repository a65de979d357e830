#include "platform/contention.h"

#include <algorithm>
#include <atomic>
#include <limits>

namespace rnnfast {
namespace {

using std::chrono::milliseconds;

// Several of the scheduler's time slices, so that one interruption decides nothing.
constexpr Clock::duration kWindow = milliseconds(30);
constexpr Clock::duration kLongestRetreat = milliseconds(8000);

std::atomic<int> fewer_threads{1};
std::atomic<Clock::time_point> retreat_end{Clock::time_point::min()};
std::atomic<Clock::duration> last_retreat{};

void retreat(int threads, Clock::duration lost) {
  // Trying all the threads again may lose as much again, so that is done ever more seldom.
  const Clock::time_point now = Clock::now();
  const Clock::duration before = last_retreat;
  const bool again = now < retreat_end.load() + before;
  const Clock::duration length =
      std::max(again ? std::min(2 * before, kLongestRetreat) : Clock::duration{},
               std::min(8 * lost, kLongestRetreat));
  last_retreat = length;
  fewer_threads = std::max(std::min(threads, uncrowded_threads()) / 2, 1);
  retreat_end = now + length;
}

}  // namespace

void report_region(int threads, Clock::duration took, Clock::duration waited) {
  thread_local Clock::duration total{};
  thread_local Clock::duration lost{};
  total += took;
  lost += waited;
  if (total < kWindow) return;
  // Waiting half the time, the threads do no more than half of them would.
  if (lost * 100 > total * 55) retreat(threads, lost);
  total = lost = {};
}

int uncrowded_threads() {
  return Clock::now() < retreat_end.load() ? fewer_threads.load() : std::numeric_limits<int>::max();
}

}  // namespace rnnfast
