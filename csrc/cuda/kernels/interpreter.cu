// The time loop. One launch runs all the steps of a block, with the weights on chip where they fit.
#include <cuda/atomic>

#include "cuda/kernels/gemm.cuh"
#include "cuda/kernels/pointwise.cuh"
#include "cuda/kernels/statistics.cuh"

namespace rnnfast::gpu {
namespace {

// A barrier for one team's blocks: the grid's own would also hold the other teams.
class Team {
 public:
  __device__ explicit Team(const Routine& routine) : routine_(routine) {}

  [[nodiscard]] __device__ int number() const { return block_index() / routine_.team_size; }

  __device__ void meet() {
    __syncthreads();
    if (routine_.team_size == 1) return;
    expected_ += routine_.team_size;
    if (thread_index() == 0) {
      const cuda::atomic_ref<unsigned long long, cuda::thread_scope_device> arrivals(
          routine_.arrivals[Index{number()} * kArrivalSpacing]);
      arrivals.fetch_add(1, cuda::memory_order_release);
      while (arrivals.load(cuda::memory_order_acquire) < expected_) {
      }
    }
    __syncthreads();
  }

 private:
  const Routine& routine_;
  unsigned long long expected_ = 0;
};

class Tables {
 public:
  __device__ explicit Tables(const Routine& routine) : routine_(routine), code_(routine.code) {
    if (!routine.code_on_chip) return;
    for (int at = thread_index(); at < routine.code_bytes / 16; at += thread_count()) {
      shared_memory<int4>()[at] = reinterpret_cast<const int4*>(routine.code)[at];
    }
    code_ = shared_memory<std::byte>();
    __syncthreads();
  }

  [[nodiscard]] __device__ const Instruction* instructions() const { return at<Instruction>(0); }
  [[nodiscard]] __device__ const PartialProduct* products() const {
    return at<PartialProduct>(routine_.products_at);
  }
  [[nodiscard]] __device__ const Statistics* statistics() const {
    return at<Statistics>(routine_.statistics_at);
  }
  [[nodiscard]] __device__ const PhaseStart* phases() const {
    return at<PhaseStart>(routine_.phases_at);
  }

 private:
  template <class T>
  [[nodiscard]] __device__ const T* at(int offset) const {
    return reinterpret_cast<const T*>(code_ + offset);
  }

  const Routine& routine_;
  const std::byte* code_;
};

template <int kTileRows>
__device__ __forceinline__ void run_phase(const Frame& frame, const Tables& tables, int phase) {
  const PhaseStart begin = tables.phases()[phase];
  const PhaseStart end = tables.phases()[phase + 1];
  if (begin.product != end.product || begin.statistics != end.statistics) {
    __syncthreads();  // the results of the chunk before have been read
    if constexpr (kTileRows > 0) {
      multiply_all<kTileRows>(frame, tables.products() + begin.product,
                              tables.products() + end.product);
    }
    for (int index = begin.statistics; index < end.statistics; ++index) {
      measure_rows(frame, tables.statistics()[index]);
    }
    __syncthreads();
  }
  for (int index = begin.instruction; index < end.instruction; ++index) {
    run_instruction(frame, tables.instructions()[index]);
  }
}

// Returns the step's active rows.
__device__ inline int select_step(Frame& frame, int count) {
  const Routine& routine = frame.routine;
  if (routine.rows_before == nullptr) return routine.rows;
  const int step = routine.backward ? routine.steps - 1 - count : count;
  frame.step_row = routine.rows_before[step];
  frame.previous_row = step == 0 ? -routine.rows : routine.rows_before[step - 1];
  return routine.rows_before[step + 1] - frame.step_row;
}

// With products, a block has its multiprocessor's shared memory to itself. Without, three share it.
constexpr int threads_for(int tile_rows) { return tile_rows > 0 ? 512 : 256; }

template <int kTileRows>
__global__ void __launch_bounds__(threads_for(kTileRows), kTileRows > 0 ? 1 : 3)
    run_routine(const __grid_constant__ Routine routine) {
  Team team(routine);
  const Tables tables(routine);
  Frame frame{routine, block_index() % routine.team_size};
  if constexpr (kTileRows > 0) {
    for (int index = 0; index < tables.phases()[routine.phases].product; ++index) {
      load_weights(frame, tables.products()[index]);
    }
  }

  const int first_row = team.number() * routine.team_rows;
  for (int count = 0; count < routine.steps; ++count) {
    const int end_row = min(first_row + routine.team_rows, select_step(frame, count));
    for (int phase = 0; phase < routine.phases && first_row < end_row; ++phase) {
      // A step of BPTT begins with pointwise maths on the block's own columns.
      if (phase > 0 || (count > 0 && !routine.backward)) team.meet();
      for (frame.first_row = first_row; frame.first_row < end_row; frame.first_row += frame.rows) {
        frame.rows = min(routine.chunk_rows, end_row - frame.first_row);
        run_phase<kTileRows>(frame, tables, phase);
      }
    }
  }
}

}  // namespace

void launch(const Queue& queue, const Routine& routine) {
  auto* kernel = run_routine<0>;
  if (routine.tile_rows == 1) kernel = run_routine<1>;
  if (routine.tile_rows == 4) kernel = run_routine<4>;
  if (routine.tile_rows == 8) kernel = run_routine<8>;
  // Always the most, so that one thread's setting cannot undo another's.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             queue.limits.shared_bytes),
        "reserving shared memory");
  const Grid grid{Index{routine.teams} * routine.team_size, threads_for(routine.tile_rows),
                  static_cast<std::size_t>(routine.shared_bytes), routine.team_size > 1};
  launch_kernel(queue, kernel, grid, routine);
}

}  // namespace rnnfast::gpu
