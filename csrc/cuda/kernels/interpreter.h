// The instruction format and arguments of the interpreter kernel, which runs a list of phases in
// one launch. All pointers are to GPU memory.
//
// Batch rows are split between teams of thread blocks, and columns between the thread blocks of a
// team, with a barrier between phases. A phase first computes what needs whole rows, its GEMMs and
// norm statistics, into block memory. Each thread then runs the phase's instructions on its
// elements.
#pragma once

#include "cuda/runtime.h"
#include "plan/call.h"

namespace rnnfast::gpu {

// Columns are assigned to thread blocks in groups of four, which one float4 load fetches.
constexpr int kQuad = 4;

// A buffer in GPU memory. Null `data` means that the operand is absent.
struct View {
  float* data;
  int stride;
  Rows rows;
};

// The split of an op's columns. The thread block of rank r takes up to `own` columns, starting at
// column r * own.
struct Columns {
  int width;
  int own;
};

// An offset, in floats, into block memory: the memory that one thread block has to itself. An
// offset x >= 0 is in shared memory. A negative one is at ~x in an overflow area in global memory.
using BlockMemoryOffset = Index;

// Describes one row of a time block.
struct RowInfo {
  int step;  // `step` and `row` index the caller's sequence
  int row;
  int previous;   // the row that holds the previous step; negative in the time block's first step
  bool is_last;   // this is the sequence's last step within the time block
  bool is_reset;  // the state is reset before this step
};

// The product of one operand with a thread block's columns of a matrix. Those columns are copied to
// `weights` once, at the start of the launch. The matrix covers only the columns from `begin` to
// `end`, and the other weights are zero.
struct PartialProduct {
  View operand;
  Columns columns;
  int begin;
  int end;
  int depth;
  const float* matrix;
  Index column_stride;
  Index depth_stride;
  BlockMemoryOffset weights;
  Index result;  // an offset into the phase's results
};

// Asks for two numbers for each row of a layer norm: forward, the mean and scale; backward, the two
// means that the gradient needs.
struct Statistics {
  struct PartViews {
    View values;  // the input, or the output's gradient
    View normalised;
    View gain;
    int width;
  };
  std::array<PartViews, kMaxNormParts> parts;
  int part_count;
  bool backward;
  View scale;
  Index result;
};

// target = addend + `count` consecutive partial products, in the columns from `begin` to `end`
struct SumCode {
  View target;
  View addend;
  Index first_result;
  int count;
  int begin;
  int end;
};

// A stage's register. Each thread has its own copy of a temporary, in block memory.
struct StageRegister {
  enum class Kind : std::uint8_t { kConstant, kBuffer, kTemporary };
  float* data;
  union {
    float constant;
    int stride;
    int temporary;
  };
  Rows rows;
  Kind kind;
};

// One pointwise operation. A thread runs all those of a stage on an element before it goes to the
// next element.
struct StageCode {
  std::array<StageRegister, kMaxOperands> operands;
  StageRegister result;
  Opcode opcode;
  int length;  // the instructions in the stage; only its first has this
};

struct GatherCode {
  View target;
  View source;
  Run run;
  Combine combine;
};

struct NormCode {
  View input;  // backward: the input's gradient
  View normalised;
  View gain;
  View addend;
  View output;  // backward: the output's gradient
  View scale;
  Index statistics;
};

struct MaskCode {
  View target;
  std::uint64_t stream_key;
  Index first_step;
  std::uint32_t first_unit;
  std::int32_t threshold;
  float kept;
  Mask::Kind kind;
};

// Copies between a buffer and an external array, whose rows are found through RowInfo.
struct MoveCode {
  enum class RowFilter : std::uint8_t { kAll, kFirstStep, kLastStep, kPreviousRows };
  enum class Direction : std::uint8_t { kIn, kOut, kAddOut };
  View buffer;
  float* external;
  Index step_stride;
  Index row_stride;
  RowFilter filter;
  Direction direction;
};

struct alignas(16) Instruction {
  enum class Kind : std::uint8_t { kSum, kStage, kGather, kNorm, kNormGradient, kMask, kMove };
  Kind kind;
  Columns columns;
  union {
    StageCode stage;
    SumCode sum;
    GatherCode gather;
    NormCode norm;
    MaskCode mask;
    MoveCode move;
  };
};

// The index of a phase's first entry in each table. One extra PhaseStart ends the last phase.
struct PhaseStart {
  int product;
  int statistics;
  int instruction;
};

struct InterpreterArgs {
  // `code` holds the tables one after another, instructions first. The `_at` fields are byte
  // offsets into it.
  const std::byte* code;
  int code_bytes;
  int products_at;
  int statistics_at;
  int phases_at;
  int phases;
  // If set, the tables are copied to the start of shared memory, because each barrier between
  // thread blocks invalidates L1.
  bool code_on_chip;
  BlockMemoryOffset results;
  BlockMemoryOffset temporaries;

  int teams;
  int team_size;
  int team_rows;
  int chunk_rows;  // the rows that go through a phase at a time
  int tile_rows;   // the rows of a warp's GEMM tile: 1, 4 or 8; 0 without GEMMs
  int shared_bytes;
  float* overflow;
  Index overflow_size;           // in floats, for each thread block
  unsigned long long* arrivals;  // zeroed barrier counters, kArrivalSpacing apart

  const RowInfo* row_infos;
  int rows;  // the batch size; without a time loop, all the rows of the time block
  int steps;
  const int* rows_before;  // (steps + 1): each step's first row; null without a time loop
  bool backward;
};

// With GEMMs, one thread block takes all of a multiprocessor's shared memory. Without them, three
// thread blocks share a multiprocessor.
constexpr int threads_for(int tile_rows) { return tile_rows > 0 ? 512 : 256; }

// This spacing keeps each team's barrier counter in its own cache line.
constexpr int kArrivalSpacing = 16;

void launch_interpreter(const Queue& queue, const InterpreterArgs& args);

}  // namespace rnnfast::gpu
