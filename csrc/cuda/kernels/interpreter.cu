// The interpreter kernel, which is the GPU's time loop. One launch runs all the steps of a time
// block, with the weights in shared memory where they fit, so that they are read only once.
//
// It runs the same programs as the CPU. Interpreting a table of instructions fuses every cell and
// option without a kernel for each combination. No kernel uses floating-point atomics, so every sum
// has one order.
#include <cuda/atomic>

#include "cuda/kernels/gemm.cuh"
#include "cuda/kernels/pointwise.cuh"
#include "cuda/kernels/statistics.cuh"

namespace rnnfast::gpu {
namespace {

// A barrier between the thread blocks of one team. A grid-wide barrier would also stall the other
// teams.
class Team {
 public:
  __device__ explicit Team(const InterpreterArgs& args) : args_(args) {}

  [[nodiscard]] __device__ int number() const { return block_index() / args_.team_size; }

  __device__ void barrier() {
    __syncthreads();
    if (args_.team_size == 1) return;
    expected_ += args_.team_size;
    if (thread_index() == 0) {
      const cuda::atomic_ref<unsigned long long, cuda::thread_scope_device> arrivals(
          args_.arrivals[Index{number()} * kArrivalSpacing]);
      arrivals.fetch_add(1, cuda::memory_order_release);
      while (arrivals.load(cuda::memory_order_acquire) < expected_) {
      }
    }
    __syncthreads();
  }

 private:
  const InterpreterArgs& args_;
  unsigned long long expected_ = 0;
};

class Tables {
 public:
  __device__ explicit Tables(const InterpreterArgs& args) : args_(args), code_(args.code) {
    if (!args.code_on_chip) return;
    for (int at = thread_index(); at < args.code_bytes / 16; at += thread_count()) {
      shared_memory<int4>()[at] = reinterpret_cast<const int4*>(args.code)[at];
    }
    code_ = shared_memory<std::byte>();
    __syncthreads();
  }

  [[nodiscard]] __device__ const Instruction* instructions() const { return at<Instruction>(0); }
  [[nodiscard]] __device__ const PartialProduct* products() const {
    return at<PartialProduct>(args_.products_at);
  }
  [[nodiscard]] __device__ const Statistics* statistics() const {
    return at<Statistics>(args_.statistics_at);
  }
  [[nodiscard]] __device__ const PhaseStart* phases() const {
    return at<PhaseStart>(args_.phases_at);
  }

 private:
  template <class T>
  [[nodiscard]] __device__ const T* at(int offset) const {
    return reinterpret_cast<const T*>(code_ + offset);
  }

  const InterpreterArgs& args_;
  const std::byte* code_;
};

template <int kTileRows>
__device__ __forceinline__ void run_phase(const ChunkContext& chunk, const Tables& tables,
                                          int phase) {
  const PhaseStart begin = tables.phases()[phase];
  const PhaseStart end = tables.phases()[phase + 1];
  if (begin.product != end.product || begin.statistics != end.statistics) {
    // All threads must have read the previous chunk's results before they are overwritten.
    __syncthreads();
    if constexpr (kTileRows > 0) {
      gemm_all<kTileRows>(chunk, tables.products() + begin.product,
                          tables.products() + end.product);
    }
    for (int index = begin.statistics; index < end.statistics; ++index) {
      compute_statistics(chunk, tables.statistics()[index]);
    }
    __syncthreads();
  }
  for (int index = begin.instruction; index < end.instruction;) {
    const Instruction* const instruction = tables.instructions() + index;
    run_instruction(chunk, instruction);
    index += instruction->kind == Instruction::Kind::kStage ? instruction->stage.length : 1;
  }
}

// Points `chunk` at the step that runs `count`th, and returns its number of active rows.
__device__ inline int select_step(ChunkContext& chunk, int count) {
  const InterpreterArgs& args = chunk.args;
  if (args.rows_before == nullptr) return args.rows;
  const int step = args.backward ? args.steps - 1 - count : count;
  chunk.step_start = args.rows_before[step];
  chunk.previous_start = step == 0 ? -args.rows : args.rows_before[step - 1];
  return args.rows_before[step + 1] - chunk.step_start;
}

template <int kTileRows>
__global__ void __launch_bounds__(threads_for(kTileRows), kTileRows > 0 ? 1 : 3)
    interpret(const __grid_constant__ InterpreterArgs args) {
  Team team(args);
  const Tables tables(args);
  ChunkContext chunk{args, block_index() % args.team_size};
  if constexpr (kTileRows > 0) {
    for (int index = 0; index < tables.phases()[args.phases].product; ++index) {
      load_weights(chunk, tables.products()[index]);
    }
  }

  const int first_row = team.number() * args.team_rows;
  for (int count = 0; count < args.steps; ++count) {
    const int end_row = min(first_row + args.team_rows, select_step(chunk, count));
    for (int phase = 0; phase < args.phases && first_row < end_row; ++phase) {
      // A backward step reads only the thread block's own columns of the step before, so it needs
      // no barrier before its first phase.
      if (phase > 0 || (count > 0 && !args.backward)) team.barrier();
      for (chunk.first_row = first_row; chunk.first_row < end_row; chunk.first_row += chunk.rows) {
        chunk.rows = min(args.chunk_rows, end_row - chunk.first_row);
        run_phase<kTileRows>(chunk, tables, phase);
      }
    }
  }
}

}  // namespace

void launch_interpreter(const Queue& queue, const InterpreterArgs& args) {
  auto* kernel = interpret<0>;
  if (args.tile_rows == 1) kernel = interpret<1>;
  if (args.tile_rows == 4) kernel = interpret<4>;
  if (args.tile_rows == 8) kernel = interpret<8>;
  // The attribute is global, so it is always set to the maximum: otherwise one host thread could
  // lower it under another.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             queue.limits.shared_bytes),
        "reserving shared memory");
  const Grid grid{Index{args.teams} * args.team_size, threads_for(args.tile_rows),
                  static_cast<std::size_t>(args.shared_bytes), args.team_size > 1};
  launch_kernel(queue, kernel, grid, args);
}

}  // namespace rnnfast::gpu
