// Measures how long parallel regions would take if each thread had a core, and barriers were free.
//
// Each thread has a clock that advances by the processor time that it works. A thread that waits
// for others sets its clock to the latest of theirs when they arrived. So threads that work for 3
// and 5 µs, pass a barrier, and work for 4 and 1 µs, have a critical path of 9 µs.
#pragma once

#include <map>
#include <mutex>

#include "base/index.h"
#include "platform/contention.h"

namespace rnnfast {

// The clocks of one region's threads.
class CriticalPath {
 public:
  struct Totals {
    Clock::duration elapsed;  // what the regions really took
    Clock::duration path;
    Clock::duration work;  // of all the threads
  };

  // Starts or stops measuring, and returns the totals since the last call.
  static Totals measure(bool is_on);
  static bool is_measured();
  static void add_to_totals(Totals region);

  // An event is a counter and the value that it reaches.
  void note_arrival(const void* counter, Index goal, Clock::duration clock);
  Clock::duration latest_arrival(const void* counter, Index goal);

 private:
  std::mutex mutex_;
  std::map<std::pair<const void*, Index>, Clock::duration> arrivals_;
};

}  // namespace rnnfast
