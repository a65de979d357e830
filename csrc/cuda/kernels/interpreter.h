// What one launch of the routine kernel runs: a program's section, as plain tables.
//
// Rows are split between teams of blocks, and columns between a team's blocks, which meet between
// phases. A phase first does what needs whole rows, its products and statistics, and keeps the
// results on chip. Each thread then takes its elements through the phase's instructions.
#pragma once

#include "cuda/runtime.h"
#include "plan/call.h"

namespace rnnfast::gpu {

// Columns go to blocks in fours, which one load fetches.
constexpr int kQuad = 4;

// A buffer in GPU memory. Null data stands for none.
struct View {
  float* data;
  int stride;
  Rows rows;
};

// An op's columns. The block of rank r has `own` of them from r * own, or what is left.
struct Columns {
  int width;
  int own;
};

// A place in a block's own memory: on chip from 0 up, and in its overflow from -1 down.
using LocalOffset = Index;

// What is known of each row of a block of steps.
struct RowInfo {
  int step;  // in the caller's sequence
  int row;
  int previous;   // the block's row that holds the step before; negative in its first step
  bool is_last;   // of its batch row, in the block
  bool is_reset;  // by a reset
};

// One factor's product with the block's columns of a matrix, which it copies to `weights` first.
struct PartialProduct {
  View operand;
  Columns columns;
  int depth;
  const float* matrix;
  Index column_stride;
  Index depth_stride;
  LocalOffset weights;
  Index result;  // among the phase's results
};

// Two numbers for each row of a norm: its mean and scale, or the two means that BPTT needs.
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

// target = addend + `count` consecutive partial products
struct SumCode {
  View target;
  View addend;
  Index first_result;
  int count;
};

struct StageCode {
  std::array<View, kMaxStageInputs> inputs;
  View output;
  View d_output;
  std::array<View, kMaxStageInputs> d_inputs;
  int maths;
  unsigned add;  // bit i: add to d_inputs[i]
};

struct NormCode {
  View input;  // backward: the input's gradient
  View normalised;
  View gain;
  View addend;
  View output;  // backward: the output's gradient
  View scale;
  Index statistics;
  bool add;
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

// Copies between a buffer's rows and wherever their places point.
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
  enum class Kind : std::uint8_t {
    kSum,
    kStage,
    kStageGradient,
    kNorm,
    kNormGradient,
    kMask,
    kMove
  };
  Kind kind;
  Columns columns;
  union {
    StageCode stage;
    SumCode sum;
    NormCode norm;
    MaskCode mask;
    MoveCode move;
  };
};

// Where a phase's entries start in each table. One more closes the list.
struct PhaseStart {
  int product;
  int statistics;
  int instruction;
};

struct InterpreterArgs {
  // The tables lie end to end, instructions first.
  const std::byte* code;
  int code_bytes;
  int products_at;
  int statistics_at;
  int phases_at;
  int phases;
  bool code_on_chip;  // at spot 0; meetings empty the first-level cache
  LocalOffset results;

  int teams;
  int team_size;
  int team_rows;
  int chunk_rows;  // that go through a phase at a time
  int tile_rows;   // of a warp's product: 1, 4 or 8; 0 if there are none
  int shared_bytes;
  float* overflow;
  Index overflow_size;           // for each block
  unsigned long long* arrivals;  // zeros, kArrivalSpacing for each team

  const RowInfo* row_infos;
  int rows;  // of the block, if there are no steps; otherwise of the batch
  int steps;
  const int* rows_before;  // each step, and one more; null if there are no steps
  bool backward;
};

// Keeps each team's counter in a cache line of its own.
constexpr int kArrivalSpacing = 16;

void launch_interpreter(const Queue& queue, const InterpreterArgs& args);

}  // namespace rnnfast::gpu
