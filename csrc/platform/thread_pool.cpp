#include "platform/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>

#include "platform/processor.h"
#include "platform/system.h"

namespace rnnfast {
namespace {

constexpr int kSpins = 2000;  // some tens of microseconds
constexpr auto kWatchTime = std::chrono::milliseconds(2);

bool reads_as_passive() noexcept {
  const char* const named = std::getenv("OMP_WAIT_POLICY");  // NOLINT(concurrency-mt-unsafe)
  const std::string_view policy = named != nullptr ? named : "";
  return policy == "passive" || policy == "PASSIVE";
}
const bool kIsPassive = reads_as_passive();

thread_local bool is_in_task = false;

struct Job {
  PoolTask task;
  const void* context;
  int size;
  std::atomic<int> running;
};

// A thread that lives as long as the process. Joining it at exit would deadlock in a Windows DLL.
class alignas(2 * kLineBytes) PoolThread {
 public:
  // Returns null if the system will start no more threads.
  static PoolThread* start() noexcept {
    try {
      auto thread = std::make_unique<PoolThread>();
      std::thread(&PoolThread::serve, thread.get()).detach();
      return thread.release();
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  void give(Job& job, int rank) {
    rank_ = rank;
    job_ = &job;
    // Each side writes its own flag before it reads the other's, so no wake-up is lost.
    if (!is_asleep_) return;
    const std::scoped_lock lock(mutex_);
    wake_.notify_one();
  }

  PoolThread* next = nullptr;  // in the idle list, or among one region's threads

 private:
  void serve() {
    is_in_task = true;
    unbind_thread();
    while (true) {
      wait_for_job();
      Job& job = *job_.exchange(nullptr);
      job.task(job.context, rank_, job.size);
      --job.running;
    }
  }

  void wait_for_job() {
    if (!kIsPassive) {
      for (int spins = 0; spins < kSpins; ++spins) {
        if (job_ != nullptr) return;
        spin_hint();
      }
      const auto end = std::chrono::steady_clock::now() + kWatchTime;
      while (std::chrono::steady_clock::now() < end) {
        if (job_ != nullptr) return;
        std::this_thread::yield();
      }
    }
    std::unique_lock lock(mutex_);
    is_asleep_ = true;
    wake_.wait(lock, [&] { return job_ != nullptr; });
    is_asleep_ = false;
  }

  std::atomic<Job*> job_{nullptr};
  int rank_ = 0;
  std::atomic<bool> is_asleep_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
};

struct IdleThreads {
  // The list is never destroyed, because a region may run while the process exits.
  static IdleThreads& instance() {
    static auto* const idle = new IdleThreads();
    return *idle;
  }
  // A forked child has none of its parent's threads.
  static void forget_in_child() {
    instance().first = nullptr;
    instance().started = 0;
    instance().mutex.unlock();
  }

  std::mutex mutex;
  PoolThread* first = nullptr;
  int started = 0;  // counts the busy threads too
};

}  // namespace

bool waits_passively() { return kIsPassive; }

void run_on_pool(int threads, int limit, PoolTask task, const void* context) {
  if (is_in_task) {
    task(context, 0, 1);
    return;
  }
  [[maybe_unused]] static const bool has_fork_handlers = [] {
    at_fork([] { IdleThreads::instance().mutex.lock(); },
            [] { IdleThreads::instance().mutex.unlock(); }, IdleThreads::forget_in_child);
    return true;
  }();
  // Threads are taken and returned in one order, so each keeps its rank, and its cache's contents.
  IdleThreads& idle = IdleThreads::instance();
  PoolThread* taken = nullptr;
  PoolThread** end = &taken;
  int size = 1;
  {
    const std::scoped_lock lock(idle.mutex);
    for (; size < threads; ++size) {
      if (idle.first == nullptr && idle.started + 1 < limit) {
        idle.first = PoolThread::start();
        idle.started += idle.first != nullptr ? 1 : 0;
      }
      PoolThread* const thread = idle.first;
      if (thread == nullptr) break;
      idle.first = thread->next;
      *end = thread;
      end = &thread->next;
    }
    *end = nullptr;
  }
  Job job{task, context, size, size - 1};
  int rank = 0;
  for (PoolThread* thread = taken; thread != nullptr; thread = thread->next)
    thread->give(job, ++rank);
  is_in_task = true;
  task(context, 0, size);
  is_in_task = false;
  for (int spins = 0; job.running > 0; spins += spins < kSpins ? 1 : 0)
    spins < kSpins ? spin_hint() : std::this_thread::yield();

  const std::scoped_lock lock(idle.mutex);
  *end = idle.first;
  idle.first = taken;
}

}  // namespace rnnfast
