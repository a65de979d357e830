#include "platform/critical_path.h"

#include <algorithm>
#include <atomic>

namespace rnnfast {
namespace {

std::atomic<bool> is_measuring{false};
std::atomic<Clock::rep> total_elapsed{0};
std::atomic<Clock::rep> total_path{0};
std::atomic<Clock::rep> total_work{0};

}  // namespace

CriticalPath::Totals CriticalPath::measure(bool is_on) {
  is_measuring = is_on;
  return {Clock::duration(total_elapsed.exchange(0)), Clock::duration(total_path.exchange(0)),
          Clock::duration(total_work.exchange(0))};
}

bool CriticalPath::is_measured() { return is_measuring; }

void CriticalPath::add_to_totals(Totals region) {
  total_elapsed += region.elapsed.count();
  total_path += region.path.count();
  total_work += region.work.count();
}

void CriticalPath::note_arrival(const void* counter, Index goal, Clock::duration clock) {
  const std::scoped_lock lock(mutex_);
  Clock::duration& latest = arrivals_[{counter, goal}];
  latest = std::max(latest, clock);
}

Clock::duration CriticalPath::latest_arrival(const void* counter, Index goal) {
  const std::scoped_lock lock(mutex_);
  return arrivals_[{counter, goal}];
}

}  // namespace rnnfast
