#include "platform/thread_source.h"

#include "platform/system.h"

#ifdef _OPENMP
#include <omp.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

namespace rnnfast {
namespace {

// libgomp's threads do not survive a fork, and the child would wait for them for ever. So they are
// shut down before each fork.
[[maybe_unused]] const bool kHasForkHandler = []() noexcept {
  at_fork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  return true;
}();

// libgomp ends the process if it cannot create a thread, so that is tried here first. A thread
// keeps its stack until it is joined, but counts against a limit on tasks only until it ends.
bool can_start(int count) {
  std::atomic<bool> may_end{false};
  std::vector<std::thread> threads;
  try {
    threads.reserve(count);
    while (std::ssize(threads) < count) threads.emplace_back([&] { may_end.wait(false); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the count below tells
  }
  may_end = true;
  may_end.notify_all();
  for (std::thread& thread : threads) thread.join();
  return std::ssize(threads) == count;
}

// The right to use OpenMP, which the first thread to ask holds until it ends.
class OpenMpTeam {
 public:
  OpenMpTeam() = default;
  OpenMpTeam(const OpenMpTeam&) = delete;
  OpenMpTeam& operator=(const OpenMpTeam&) = delete;
  ~OpenMpTeam() {
    if (is_holder_) is_held = false;
  }

  // Returns the size of team to ask for, or 0 if the pool must serve. libgomp ends the threads that
  // a smaller team leaves out, and starts them again for a larger one, so the size stays up.
  int size_for(int threads, int limit) {
    is_holder_ = is_holder_ || (!is_held && !is_held.exchange(true));
    has_failed_ = has_failed_ || (is_holder_ && threads > size_ && !can_start(threads - size_));
    if (!is_holder_ || has_failed_) return 0;
    return size_ = std::max(threads, std::min(size_, limit));
  }

 private:
  static inline std::atomic<bool> is_held{false};
  bool is_holder_ = false;
  bool has_failed_ = false;
  int size_ = 1;
};

}  // namespace

bool has_openmp() { return true; }

int suggested_threads() { return omp_get_max_threads(); }

void run_on_threads(int threads, int limit, PoolTask task, const void* context) {
  thread_local OpenMpTeam team;
  const int size = team.size_for(threads, limit);
  if (size == 0) {
    run_on_pool(threads, limit, task, context);
    return;
  }
#pragma omp parallel num_threads(size)
  if (const int rank = omp_get_thread_num(); rank < threads) {
    task(context, rank, std::min(threads, omp_get_num_threads()));
  }
}

}  // namespace rnnfast
#else
namespace rnnfast {

bool has_openmp() { return false; }

int suggested_threads() {
  static const auto count = static_cast<int>(usable_processors());
  return count;
}

void run_on_threads(int threads, int limit, PoolTask task, const void* context) {
  run_on_pool(threads, limit, task, context);
}

}  // namespace rnnfast
#endif
