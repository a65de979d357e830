// A plug-in that runs streams as an audio thread would, and counts what such a thread must not do.
// tests/helpers/count_calls.c must be preloaded.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rnnfast/model.h>
#include <rnnfast/stream.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <numeric>
#include <thread>

extern "C" int allocations();
extern "C" int locks();

namespace {

std::atomic<int> system_calls;

// Makes each later system call of this thread fail with a signal, except for returning from that
// signal and exiting.
bool trap_system_calls() {
  std::signal(SIGSYS, [](int) { ++system_calls; });
  std::array<sock_filter, 5> filter{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

// Writes the allocations, locks and system calls of `body`. Its thread is new, so that it has no
// thread-local storage yet. The last count is -1 if system calls cannot be trapped.
template <class Body>
void count(int* counts, const Body& body) {
  std::atomic<int> stage = 0;
  std::thread([&] {
    while (stage == 0) std::this_thread::yield();
    // A thread's first allocation maps memory, which would fail under the trap.
    void* volatile block = std::malloc(1);
    std::free(block);
    const bool traps = trap_system_calls();
    const std::array before{allocations(), locks(), system_calls.load()};
    body();
    counts[0] = allocations() - before[0];
    counts[1] = locks() - before[1];
    counts[2] = traps ? system_calls - before[2] : -1;
    stage = 2;
    syscall(SYS_exit, 0);
  }).detach();
  stage = 1;
  while (stage == 1) std::this_thread::yield();
}

}  // namespace

extern "C" void count_offences(int* counts) {
  std::mutex mutex;
  count(counts, [&] {
    const std::scoped_lock lock(mutex);
    syscall(SYS_getpid);
    void* volatile block = std::malloc(1);
    std::free(block);
  });
}

// Runs every number of steps up to the most, on all rows and on some.
extern "C" void count_for_file(const char* path, std::int64_t rows, std::int64_t most,
                               int* counts) {
  const rnnfast::Model model(path);
  rnnfast::ModelStream stream(model, rows, most);
  const std::vector<float> x(most * rows * model.input_size(), 1);
  std::vector<float> y(most * rows * model.output_size());
  std::vector<float> state(model.state_size());
  std::vector<std::int64_t> chosen(rows);
  std::iota(chosen.rbegin(), chosen.rend(), 0);
  count(counts, [&] {
    for (std::int64_t steps = 1; steps <= most; ++steps) {
      const auto in = [&](std::int64_t n) {
        return std::span(x).first(steps * n * model.input_size());
      };
      const auto out = [&](std::int64_t n) {
        return std::span(y).first(steps * n * model.output_size());
      };
      const std::int64_t some = 1 + steps % rows;
      stream.run(in(rows), out(rows));
      stream.run(std::span(chosen).first(some), in(some), out(some));
      stream.get_state(0, state);
      stream.reset(rows - 1);
      stream.set_state(0, state);
    }
  });
}

extern "C" void count_for_spec(int* counts) {
  // It has too little work for a second thread.
  constexpr std::size_t kWidth = 24;
  constexpr std::size_t kMost = 512;
  const rnnfast::Spec spec{.cell = "RNN", .input_size = kWidth, .hidden_sizes = {kWidth}};
  rnnfast::Stream stream(
      spec,
      [](const std::string& name) {
        return std::vector<float>(name.starts_with("bias") ? kWidth : kWidth * kWidth, 0.01F);
      },
      2);
  const std::vector<float> x(kMost * 2 * kWidth, 1);
  std::vector<float> y(x.size());
  stream.run(x, y);
  count(counts, [&] {
    for (std::size_t size = 2 * kWidth; size <= x.size(); size += 2 * kWidth) {
      stream.run({x.data(), size}, {y.data(), size});
    }
  });
}
