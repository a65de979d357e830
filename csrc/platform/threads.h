// Threading: the thread count, parallel regions, barriers, and the interruption of long calls.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "base/index.h"
#include "platform/contention.h"

namespace rnnfast {

constexpr int kMaxThreads = 1024;

// A count of 0 restores the default, which follows the affinity mask and OMP_NUM_THREADS,
// capped by any cgroup quota. Only the default backs off under contention.
void set_thread_count(int count);
int thread_count();
bool is_thread_count_set();

// A callback that runs periodically on the calling thread during long work. It may throw to stop
// the work.
using Poll = void (*)();
void set_poll(Poll poll);

// Limits polling to once in 50 ms. Each parallel region has its own timer, so a loop over short
// regions needs its own Poller or it would never poll.
class Poller {
 public:
  void poll_if_due();

 private:
  Clock::time_point last_poll_;
};

// A counter with two cache lines to itself, because processors prefetch lines in pairs.
struct PaddedCounter {
  std::atomic<Index> value{0};
  std::array<char, 2 * kLineBytes - sizeof(Index)> padding;
};

class CriticalPath;

// One thread's view of a parallel region.
class Worker {
 public:
  static void run_region(int threads, void (*body)(const void*, Worker&), const void* context);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  // Reports about how many multiply-adds were just done, and occasionally polls. Throws if the
  // region is stopping.
  void report_work(Index work) {
    constexpr Index kWorkBetweenChecks = Index{1} << 24;
    work_ += work;
    if (work_ > kWorkBetweenChecks) check();
  }
  // Deals the region's tasks to whoever is free, so that a slow core takes fewer. Each of the
  // `takers` starts with the task of its own number, and has just finished `last`.
  Index next_task(Index last, Index takers);
  // Adds one to the counter, for which other threads may be waiting to reach `goal`.
  void arrive(PaddedCounter& counter, Index goal);
  // Spins, then yields, then sleeps, until the counter reaches `goal`. Throws if the region is
  // stopping.
  void wait_for(const PaddedCounter& counter, Index goal);

 private:
  struct Region;

  Worker(Region& region, int rank, int size);
  void run(void (*body)(const void*, Worker&), const void* context);
  void check();
  void advance_clock();
  void yield_until(const PaddedCounter& counter, Index goal);

  Region& region_;
  int rank_;
  int size_;
  Index work_ = 0;
  Clock::duration waited_{};  // after spinning
  Clock::duration slept_{};
  // These are used only while the critical path is measured.
  CriticalPath* path_ = nullptr;
  Clock::duration clock_{};
  Clock::duration resumed_{};  // the thread's processor time when it last went back to work
};

// A group of threads that share one task, with a barrier of their own. OpenMP's barrier could not
// be interrupted, and would stall every thread of the region.
class Team {
 public:
  Team(Worker& worker, PaddedCounter& arrivals, int rank, int size)
      : worker(worker), rank(rank), size(size), arrivals_(arrivals) {}

  // Waits until every thread of the team has arrived.
  void barrier() {
    if (size == 1) return;
    expected_ += size;
    worker.arrive(arrivals_, expected_);
    worker.wait_for(arrivals_, expected_);
  }

  Worker& worker;
  const int rank;
  const int size;

 private:
  PaddedCounter& arrivals_;
  Index expected_ = 0;
};

// Returns the `part`th of `parts` nearly equal pieces of [0, count).
constexpr Range even_share(Index count, Index part, Index parts) {
  return parts == 1 ? Range{0, count} : Range{count * part / parts, count * (part + 1) / parts};
}

// Runs body(worker) on up to `threads` threads, in the kernels' floating-point mode. The first
// exception stops them all, and is rethrown here.
template <class Body>
void parallel(int threads, const Body& body) {
  Worker::run_region(
      threads,
      [](const void* context, Worker& worker) { (*static_cast<const Body*>(context))(worker); },
      &body);
}

// A thread needs this many multiply-adds to be worth waking: about 10 µs, a few times the cost of
// starting a region.
constexpr Index kWorkPerThread = Index{1} << 20;

// Returns how many threads are worth using for this many multiply-adds. A `limit` other than 0
// replaces the process's thread count.
int threads_for(Index work, int limit = 0);

// Runs body(task) for each task. `work` is the cost of one task, in multiply-adds. A short loop
// gives each thread the same run of tasks every time, which keeps their data in its cache. A long
// one deals several runs for each thread.
template <class Body>
void parallel_for(Index tasks, Index work, const Body& body) {
  const auto threads = static_cast<int>(std::min<Index>(tasks, threads_for(tasks * work)));
  parallel(threads, [&](Worker& worker) {
    const Index size = worker.size();
    const Index runs = size * std::clamp<Index>(tasks * work / (size * 16 * kWorkPerThread), 1, 8);
    for (Index run = worker.rank(); run < runs; run = worker.next_task(run, size)) {
      const Range range = even_share(tasks, run, runs);
      for (Index task = range.begin; task < range.end; ++task) {
        body(task);
        worker.report_work(work);
      }
    }
  });
}

// Moving one element through memory costs about this many multiply-adds.
constexpr Index kElementWork = 16;

}  // namespace rnnfast
