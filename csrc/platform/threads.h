// Threading: the thread count, parallel regions, barriers, and the interruption of long calls.
#pragma once

#include <algorithm>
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
bool has_openmp();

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

// One thread's view of a parallel region.
class Worker {
 public:
  struct Region;

  Worker(Region& region, int rank, int size) : region_(region), rank_(rank), size_(size) {}

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  // Reports about how many multiply-adds were just done, and occasionally polls. Throws if the
  // region is stopping.
  void report_work(Index work) {
    constexpr Index kWorkBetweenChecks = Index{1} << 24;
    work_ += work;
    if (work_ > kWorkBetweenChecks) check();
  }
  // Spins, then yields, until `counter` reaches `value`. Throws if the region is stopping.
  void wait_for(const std::atomic<Index>& counter, Index value);
  // Returns the time spent in waits that went on after spinning.
  [[nodiscard]] Clock::duration waited() const { return waited_; }

 private:
  void check();

  Region& region_;
  int rank_;
  int size_;
  Index work_ = 0;
  Clock::duration waited_{};
};

// A counter with two cache lines to itself, because processors prefetch lines in pairs.
struct alignas(2 * kLineBytes) PaddedCounter {
  std::atomic<Index> value{0};
};

// A group of threads that split one task's columns, with a barrier of their own. OpenMP's barrier
// could not be interrupted, and would stall every thread of the region.
class Team {
 public:
  Team(Worker& worker, PaddedCounter& arrivals, int rank, int size)
      : worker(worker), rank(rank), size(size), arrivals_(arrivals.value) {}

  // Waits until every thread of the team has arrived.
  void barrier() {
    if (size == 1) return;
    expected_ += size;
    if (arrivals_.fetch_add(1) + 1 < expected_) worker.wait_for(arrivals_, expected_);
  }

  Worker& worker;
  const int rank;
  const int size;

 private:
  std::atomic<Index>& arrivals_;
  Index expected_ = 0;
};

void run_region(int threads, void (*body)(const void*, Worker&), const void* context);

// Runs body(worker) on up to `threads` threads, in the kernels' floating-point mode. The first
// exception stops them all, and is rethrown here.
template <class Body>
void parallel(int threads, const Body& body) {
  run_region(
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

// Runs body(task) for each task, split evenly between threads. `work` is the cost of one task, in
// multiply-adds.
template <class Body>
void parallel_for(Index tasks, Index work, const Body& body) {
  const auto threads = static_cast<int>(std::min<Index>(tasks, threads_for(tasks * work)));
  parallel(threads, [&](Worker& worker) {
    const Index end = tasks * (worker.rank() + 1) / worker.size();
    for (Index task = tasks * worker.rank() / worker.size(); task < end; ++task) {
      body(task);
      worker.report_work(work);
    }
  });
}

// Moving one element through memory costs about this many multiply-adds.
constexpr Index kElementWork = 16;

}  // namespace rnnfast
