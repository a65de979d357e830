#include "platform/threads.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>

#include "platform/critical_path.h"
#include "platform/machine.h"
#include "platform/processor.h"
#include "platform/system.h"
#include "platform/thread_source.h"

namespace rnnfast {
namespace {

std::atomic<int> chosen_threads{0};
std::atomic<Poll> host_poll{nullptr};

// This is thrown in the other threads of a region to unwind them, once one thread has failed.
struct Stopped : std::exception {};

// Returns OMP_NUM_THREADS, or 0 if it is not set. The machine is described at the same moment.
int read_named_threads() noexcept {
  machine();
  const char* const named = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe)
  const Index count = named != nullptr ? std::strtol(named, nullptr, 10) : 0;
  return static_cast<int>(std::clamp<Index>(count, 0, kMaxThreads));
}
const int kNamedThreads = read_named_threads();

// OMP_NUM_THREADS overrides the cgroup quota. OpenMP reads it by itself.
int default_threads() {
  if (kNamedThreads > 0) return has_openmp() ? suggested_threads() : kNamedThreads;
  return static_cast<int>(std::min<double>(suggested_threads(), std::round(machine().quota)));
}

int usable_threads() {
  return chosen_threads > 0 ? thread_count() : std::min(thread_count(), uncontended_threads());
}

// What only a region of several threads needs.
struct SharedState {
  std::mutex mutex;
  std::condition_variable wake;
  std::optional<CriticalPath> path;
  std::atomic<Clock::rep> preempted{0};
};

}  // namespace

struct Worker::Region {
  Poller poller;
  std::exception_ptr failure;
  std::optional<SharedState> shared;
  std::atomic<bool> stopping{false};
  std::atomic<int> sleepers{0};
  alignas(kLineBytes) PaddedCounter finished;
  PaddedCounter claimed;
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
  return chosen > 0 ? chosen : std::clamp(default_threads(), 1, kMaxThreads);
}

bool is_thread_count_set() { return chosen_threads > 0; }

void set_poll(Poll poll) { host_poll = poll; }

int threads_for(Index work, int limit) {
  if (work < 2 * kWorkPerThread) return 1;
  if (limit == 0) limit = usable_threads();
  return static_cast<int>(std::min<Index>({work / kWorkPerThread, limit, machine().processors}));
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

Worker::Worker(Region& region, int rank, int size) : region_(region), rank_(rank), size_(size) {
  if (!region.shared || !region.shared->path) return;
  path_ = &*region.shared->path;
  resumed_ = thread_time();
}

void Worker::check() {
  work_ = 0;
  if (region_.stopping.load(std::memory_order_relaxed)) throw Stopped();
  if (rank_ == 0) region_.poller.poll_if_due();
}

Index Worker::next_task(Index last, Index takers) {
  // Threads that take turns on a few cores would deal unevenly, so a measurement deals in rotation.
  return path_ != nullptr ? last + takers : takers + region_.claimed.value.fetch_add(1);
}

void Worker::advance_clock() {
  const Clock::duration worked = thread_time() - resumed_;
  clock_ += worked;
  CriticalPath::add_to_totals({.work = worked});
}

void Worker::arrive(PaddedCounter& counter, Index goal) {
  if (path_ != nullptr) {
    advance_clock();
    path_->note_arrival(&counter, goal, clock_);
  }
  // A sleeper counts itself before it reads the counter, so no wake-up is lost.
  if (counter.value.fetch_add(1) + 1 == goal && region_.sleepers > 0 && region_.shared) {
    const std::scoped_lock lock(region_.shared->mutex);
    region_.shared->wake.notify_all();
  }
  if (path_ != nullptr) resumed_ = thread_time();
}

void Worker::wait_for(const PaddedCounter& counter, Index goal) {
  if (path_ != nullptr) {
    advance_clock();
    yield_until(counter, goal);
    clock_ = std::max(clock_, path_->latest_arrival(&counter, goal));
    resumed_ = thread_time();
    return;
  }
  // Spinning lasts some tens of microseconds. After that, the awaited thread may have been
  // preempted, and need this core.
  constexpr int kSpins = 2000;
  for (int spins = 0; spins < kSpins; ++spins) {
    if (counter.value.load(std::memory_order_acquire) >= goal) return;
    spin_hint();
  }
  yield_until(counter, goal);
}

void Worker::yield_until(const PaddedCounter& counter, Index goal) {
  // Waking takes some tens of microseconds, which is little beside this.
  const auto yield_time = std::chrono::milliseconds(waits_passively() ? 0 : 2);
  constexpr auto kTimeBetweenChecks = std::chrono::milliseconds(10);
  const auto is_reached = [&] { return counter.value >= goal; };
  const Clock::time_point start = Clock::now();
  while (!is_reached()) {
    check();
    const Clock::time_point now = Clock::now();
    if (now - start < yield_time || !region_.shared) {
      std::this_thread::yield();
      continue;
    }
    std::unique_lock lock(region_.shared->mutex);
    ++region_.sleepers;
    region_.shared->wake.wait_for(lock, kTimeBetweenChecks, is_reached);
    --region_.sleepers;
    slept_ += Clock::now() - now;
  }
  waited_ += Clock::now() - start;
}

void Worker::run(void (*body)(const void*, Worker&), const void* context) {
  const FloatMode mode(FloatMode::kKernels);
  try {
    body(context, *this);
    if (size_ == 1) return;
    arrive(region_.finished, size_);
    // Only the calling thread may poll, so it keeps polling until the others have finished.
    if (rank_ == 0) wait_for(region_.finished, size_);
  } catch (const std::exception&) {
    if (!region_.stopping.exchange(true)) region_.failure = std::current_exception();
  }
}

void Worker::run_region(int threads, void (*body)(const void*, Worker&), const void* context) {
  Region region;
  if (threads <= 1) {
    Worker(region, 0, 1).run(body, context);
    if (region.failure) std::rethrow_exception(region.failure);
    return;
  }
  SharedState& shared = region.shared.emplace();
  if (CriticalPath::is_measured()) shared.path.emplace();
  const bool backs_off = chosen_threads == 0;
  const Clock::time_point start = Clock::now();
  Clock::duration working{};
  Clock::duration path{};
  const auto work = [&](int rank, int size) {
    const Clock::time_point begun = Clock::now();
    const Clock::duration used = backs_off ? thread_time() : Clock::duration();
    Worker worker(region, rank, size);
    worker.run(body, context);
    const Clock::time_point now = Clock::now();
    if (backs_off) shared.preempted += (now - start - worker.slept_ - thread_time() + used).count();
    if (rank != 0) return;
    working = now - begun - worker.waited_;
    path = worker.clock_;
  };
  const auto call = [](const void* erased, int rank, int size) noexcept {
    (*static_cast<decltype(&work)>(erased))(rank, size);
  };
  run_on_threads(threads, std::max(threads, usable_threads()), call, &work);
  const Clock::duration took = Clock::now() - start;
  if (shared.path) CriticalPath::add_to_totals({took, path});
  if (backs_off) {
    report_region(thread_count(), {took, took - working, Clock::duration(shared.preempted)});
  }
  if (region.failure) std::rethrow_exception(region.failure);
}

}  // namespace rnnfast
