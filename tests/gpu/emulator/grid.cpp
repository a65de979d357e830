#include "grid.h"

#include <cuda_runtime.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

#include "fiber.h"

dim3 threadIdx;
dim3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace emulator {
namespace {

constexpr unsigned kWarp = 32;
// The extra cache line keeps the tops of the stacks in different cache sets.
constexpr std::size_t kStackBytes = (32 << 10) + 64;

enum class State : std::uint8_t { kReady, kAtWarp, kAtBlock, kSpinning, kDone };

struct Thread {
  void* stack_pointer;
  State state;
  bool parity;  // selects the slots for the thread's next warp exchange
};

struct Block {
  unsigned index;
  std::vector<Thread> threads;
  std::vector<std::array<std::uint64_t, kWarp>> slots;  // two for each warp, used alternately
  std::vector<std::byte> shared;
};

const std::function<void()>* body = nullptr;
Block* block = nullptr;
void* scheduler = nullptr;
bool reversed = false;

// Suspends the running thread. It switches directly to the warp's next lane if that is ready, which
// halves the number of switches.
void stop(State state) {
  Thread& self = block->threads[threadIdx.x];
  self.state = state;
  const unsigned next = threadIdx.x + 1;
  if (next % kWarp != 0 && block->threads[next].state == State::kReady) {
    threadIdx.x = next;
    switch_fiber(&self.stack_pointer, block->threads[next].stack_pointer);
  } else {
    switch_fiber(&self.stack_pointer, scheduler);
  }
}

// This function never returns, so AddressSanitizer's poisoning of its frame would never be undone.
[[gnu::no_sanitize_address]] void enter() {
  (*body)();
  stop(State::kDone);
}

std::byte* stack_top(std::size_t number) {
  static std::vector<std::unique_ptr<std::byte, decltype(&std::free)>> stacks;
  while (stacks.size() <= number) {
    stacks.emplace_back(static_cast<std::byte*>(std::malloc(kStackBytes)), std::free);
  }
  return stacks[number].get() + kStackBytes;
}

Block start_block(const GridShape& shape, unsigned order, std::size_t first_stack) {
  Block started{reversed ? shape.blocks - 1 - order : order, {}, {}, {}};
  for (unsigned index = 0; index < shape.threads; ++index) {
    started.threads.push_back(
        {new_fiber(stack_top(first_stack + index), enter), State::kReady, false});
  }
  started.slots.resize(std::size_t{shape.threads} / kWarp * 2);
  started.shared.assign(shape.shared_bytes, std::byte{0xFF});
  return started;
}

// Makes ready the threads that are in state `from`, and returns how many there were.
unsigned release(Thread* threads, unsigned count, State from) {
  unsigned released = 0;
  for (Thread* thread = threads; thread != threads + count; ++thread) {
    if (thread->state != from) continue;
    thread->state = State::kReady;
    ++released;
  }
  return released;
}

void run_warp(unsigned first) {
  Thread* const lanes = &block->threads[first];
  for (;;) {
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      if (lanes[lane].state != State::kReady) continue;
      threadIdx.x = first + lane;
      switch_fiber(&scheduler, lanes[lane].stack_pointer);
    }
    const unsigned released = release(lanes, kWarp, State::kAtWarp);
    if (released == 0) return;
    if (released != kWarp) fail("only some lanes of a warp reached a shuffle");
  }
}

struct Progress {
  bool done;
  bool moved;
};

Progress run_block(Block& chosen) {
  block = &chosen;
  blockIdx.x = chosen.index;
  Thread* const threads = chosen.threads.data();
  const unsigned count = blockDim.x;
  for (bool moved = false;; moved = true) {
    for (unsigned first = 0; first < count; first += kWarp) {
      const unsigned warp = reversed ? count - kWarp - first : first;
      run_warp(warp);
      if (release(threads + warp, kWarp, State::kSpinning) > 0) return {false, moved};
    }
    const unsigned released = release(threads, count, State::kAtBlock);
    if (released == 0) return {true, true};
    if (released != count) fail("only some threads of a block reached a barrier");
  }
}

}  // namespace

void run_grid(const GridShape& shape, const std::function<void()>& thread) {
  body = &thread;
  reversed = !reversed;
  gridDim.x = shape.blocks;
  blockDim.x = shape.threads;
  const unsigned resident = shape.cooperative ? shape.blocks : 1;
  for (unsigned first = 0; first < shape.blocks; first += resident) {
    std::vector<Block> running;
    running.reserve(resident);
    for (unsigned index = 0; index < resident; ++index) {
      running.push_back(start_block(shape, first + index, std::size_t{index} * shape.threads));
    }
    for (int idle_rounds = 0; !running.empty(); ++idle_rounds) {
      if (idle_rounds > 2) fail("blocks wait for others that never come");
      std::erase_if(running, [&](Block& each) {
        const auto [done, moved] = run_block(each);
        if (moved) idle_rounds = 0;
        return done;
      });
    }
  }
}

void fail(const char* reason) {
  std::fprintf(stderr, "emulated GPU: %s\n", reason);
  std::abort();
}

}  // namespace emulator

void __syncthreads() { emulator::stop(emulator::State::kAtBlock); }

void emulated_spin() { emulator::stop(emulator::State::kSpinning); }

void* emulated_shared_memory() { return emulator::block->shared.data(); }

const std::uint64_t* emulated_exchange(std::uint64_t bits) {
  using namespace emulator;
  bool& parity = block->threads[threadIdx.x].parity;
  parity = !parity;
  auto& slots = block->slots[threadIdx.x / kWarp * 2 + (parity ? 1 : 0)];
  slots[threadIdx.x % kWarp] = bits;
  stop(State::kAtWarp);
  return slots.data();
}
