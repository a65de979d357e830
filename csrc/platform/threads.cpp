#include "platform/threads.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <thread>

#include "platform/processor.h"
#include "platform/system.h"
#include "platform/thread_pool.h"
#include "platform/topology.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace rnnfast {
namespace {

std::atomic<int> chosen_threads{0};
std::atomic<Poll> host_poll{nullptr};

// This is thrown in the other threads of a region to unwind them, once one thread has failed.
struct Stopped : std::exception {};

// Returns OMP_NUM_THREADS, or 0 if it is not set.
int named_threads() noexcept {
  const char* const named = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe)
  const Index count = named != nullptr ? std::strtol(named, nullptr, 10) : 0;
  return static_cast<int>(std::clamp<Index>(count, 0, kMaxThreads));
}

// OMP_NUM_THREADS overrides the cgroup quota.
int quota_threads() noexcept {
  if (named_threads() > 0) return kMaxThreads;
  return static_cast<int>(std::clamp<double>(std::round(cpu_quota()), 1, kMaxThreads));
}
const int kQuotaThreads = quota_threads();  // 0 before static initialisation

#ifdef _OPENMP
// libgomp's threads do not survive a fork, and the child would wait for them for ever. So they are
// shut down before each fork.
[[maybe_unused]] const bool kHasForkHandler = []() noexcept {
  at_fork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  return true;
}();

int default_threads() { return omp_get_max_threads(); }

template <class Task>
void run_on_threads(int threads, const Task& task) {
#pragma omp parallel num_threads(threads)
  task(omp_get_thread_num(), omp_get_num_threads());
}
#else
int default_threads() {
  static const int count =
      named_threads() > 0 ? named_threads() : static_cast<int>(usable_processors());
  return count;
}

template <class Task>
void run_on_threads(int threads, const Task& task) {
  const auto call = [](const void* context, int rank, int size) noexcept {
    (*static_cast<const Task*>(context))(rank, size);
  };
  run_on_pool(threads, call, &task);
}
#endif

}  // namespace

struct Worker::Region {
  Poller poller;
  std::atomic<bool> stopping{false};
  std::exception_ptr failure;
  std::atomic<Index> finished{0};
};

void set_thread_count(int count) {
  if (count < 0 || count > kMaxThreads) {
    throw std::invalid_argument("the thread count must be from 1 to " +
                                std::to_string(kMaxThreads) + ", got " + std::to_string(count));
  }
  chosen_threads = count;
}

int thread_count() {
  const int chosen = chosen_threads;
  return chosen > 0 ? chosen : std::clamp(default_threads(), 1, std::max(kQuotaThreads, 1));
}

bool is_thread_count_set() { return chosen_threads > 0; }

bool has_openmp() {
#ifdef _OPENMP
  return true;
#else
  return false;
#endif
}

void set_poll(Poll poll) { host_poll = poll; }

int threads_for(Index work, int limit) {
  if (work < 2 * kWorkPerThread) return 1;
  if (limit == 0) {
    limit = chosen_threads > 0 ? thread_count() : std::min(thread_count(), uncontended_threads());
  }
  return static_cast<int>(std::min<Index>(work / kWorkPerThread, limit));
}

void Poller::poll_if_due() {
  constexpr auto kPollInterval = std::chrono::milliseconds(50);
  const Poll poll = host_poll;
  if (poll == nullptr) return;

  const Clock::time_point now = Clock::now();
  if (last_poll_ == Clock::time_point()) last_poll_ = now;
  if (now - last_poll_ < kPollInterval) return;
  last_poll_ = now;
  poll();
}

void Worker::check() {
  work_ = 0;
  if (region_.stopping.load(std::memory_order_relaxed)) throw Stopped();
  if (rank_ == 0) region_.poller.poll_if_due();
}

void Worker::wait_for(const std::atomic<Index>& counter, Index value) {
  // Spinning lasts some tens of microseconds. After that, the awaited thread has probably been
  // preempted, so this one yields.
  constexpr int kSpins = 2000;
  const auto is_reached = [&] { return counter.load(std::memory_order_acquire) >= value; };
  for (int spins = 0; spins < kSpins; ++spins) {
    if (is_reached()) return;
    spin_hint();
  }
  const Clock::time_point start = Clock::now();
  while (!is_reached()) {
    check();
    std::this_thread::yield();
  }
  waited_ += Clock::now() - start;
}

void run_region(int threads, void (*body)(const void*, Worker&), const void* context) {
  Worker::Region region;
  const auto work = [&](int rank, int size) {
    const FloatMode mode(FloatMode::kKernels);
    Worker worker(region, rank, size);
    try {
      body(context, worker);
      region.finished.fetch_add(1);
      // Only the calling thread may poll, so it keeps polling until the others have finished.
      if (rank == 0) worker.wait_for(region.finished, size);
    } catch (const std::exception&) {
      if (!region.stopping.exchange(true)) region.failure = std::current_exception();
    }
    return worker.waited();
  };
  if (threads <= 1) {
    work(0, 1);
  } else {
    const Clock::time_point start = Clock::now();
    Clock::duration working{};
    run_on_threads(threads, [&](int rank, int size) {
      const Clock::time_point begun = Clock::now();
      const Clock::duration waited = work(rank, size);
      if (rank == 0) working = Clock::now() - begun - waited;
    });
    const Clock::duration took = Clock::now() - start;
    if (chosen_threads == 0) report_region(thread_count(), took, took - working);
  }
  if (region.failure) std::rethrow_exception(region.failure);
}

}  // namespace rnnfast
