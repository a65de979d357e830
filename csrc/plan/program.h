// A Program is a Graph made ready to run: values have buffers, work that does not depend on the
// state is hoisted out of the recurrence, BPTT is explicit, and ops are grouped into phases.
//
// A program runs on one time block at a time. The rows of a block are the active batch rows of its
// first step, then those of its second, and so on.
#pragma once

#include "graph/graph.h"

namespace rnnfast {

// A size or offset, in elements, that is linear in a time block's rows and in the batch size.
struct Extent {
  Index per_block_row = 0;
  Index per_batch_row = 0;
  Index fixed = 0;

  [[nodiscard]] Index at(Index block_rows, Index batch_rows) const {
    return per_block_row * block_rows + per_batch_row * batch_rows + fixed;
  }
  bool operator==(const Extent&) const = default;
};

// The memory regions that buffers lie in.
enum class Area : std::uint8_t {
  kScratch,  // temporary, and reused by every time block
  kSaved,    // separate for each time block, and kept for BPTT
  kVectors,  // the packed biases, peepholes and gains
  kNarrow,   // a phase's operands in a lower precision; each thread has its own
};

enum class Rows : std::uint8_t {
  kBlock,     // one row for each row of the time block
  kPrevious,  // a kBlock buffer seen one step earlier; the incoming state precedes its first row
  kStep,      // one row for each batch row, overwritten at every step
};

// Locates a value within an area. Rows are padded to whole cache lines; the padding may hold
// anything, and never affects a result.
struct Buffer {
  Area area = Area::kScratch;
  Rows rows = Rows::kBlock;
  Index width = 0;
  Index stride = 0;  // 0 for a vector, which all rows share
  Extent start;

  bool operator==(const Buffer&) const = default;
};

// One term of a product: columns [first, first + depth) of an operand, times the matching part of a
// matrix.
struct Factor {
  Buffer operand;
  int matrix;
  Index first;
  Index depth;
};

constexpr int kMaxFactors = 8;

// Sets some columns of the target to the addend plus the factors' products.
struct ProductOp {
  Buffer target;
  std::optional<Buffer> addend;
  Range columns;
  std::vector<Factor> factors;
  // The one factor's operand is probably one-hot, as in an embedding, so the CPU multiplies only
  // from the first of a row's columns that is not zero to the last.
  bool is_lookup = false;
};

// Within these limits a register's number fits in a byte.
constexpr int kMaxStageInstructions = 48;
constexpr int kMaxStageRegisters = kMaxStageInstructions * (kMaxOperands + 1);

struct StageInstruction {
  Opcode opcode;
  std::uint8_t result;
  std::array<std::uint8_t, kMaxOperands> operands;
};

// A stage runs pointwise instructions on rows of one width. Its registers are numbered through its
// buffers, then its constants, and then its temporaries.
struct StageOp {
  Index width;
  std::vector<Buffer> buffers;
  std::vector<double> constants;
  int temporaries = 0;
  std::vector<StageInstruction> instructions;
};

// Says what a run does to its columns of the target. A run that reduces first takes the sum of its
// source columns, or with kMaximum the largest.
enum class Combine : std::uint8_t { kAssign, kAdd, kMaximum };

struct GatherOp {
  Buffer target;
  std::vector<std::pair<Buffer, Run>> runs;  // each with its source
  Combine combine;
};

constexpr int kMaxNormParts = 4;
template <class T>
constexpr T kNormEpsilon = 1e-5;

struct NormOp {
  struct PartBuffers {
    Buffer input;
    Buffer normalised;
    Buffer gain;
    std::optional<Buffer> addend;
    Buffer output;
  };
  std::vector<PartBuffers> parts;
  Buffer scale;
  bool is_gradient;  // as in NormNode
};

struct MaskOp {
  Buffer target;
  Mask mask;
};

using Op = std::variant<ProductOp, StageOp, GatherOp, NormOp, MaskOp>;

// A run of ops in which none reads whole rows of what another writes. They can therefore run one
// after another on a tile of columns while it is in the L1 cache. A barrier separates phases.
struct Phase {
  std::vector<std::pair<Buffer, Buffer>> narrowed;  // (operand, its low-precision copy)
  std::vector<Op> ops;
  Index width = 0;  // the width of the widest op
  bool has_products = false;
  // A phase with a layer norm or a lookup is not tiled, because each tile would read the whole row.
  bool whole_rows = false;
};

using Phases = std::vector<Phase>;

// A copy between a buffer and a sequence or state array. With `add`, it accumulates.
struct Transfer {
  Buffer buffer;
  Port port;
  bool add = false;
};

// d matrix += d_target^T × operand, for each matrix that multiplies this operand.
struct WeightGradient {
  struct Use {
    Buffer d_target;
    int matrix;
    bool is_first;  // no earlier entry of the program has this matrix
  };
  Buffer operand;
  std::vector<Use> matrices;
};

// d vector += the sum of the rows, each multiplied elementwise by its row of `factor` if there is
// one.
struct VectorGradient {
  Buffer rows;
  int vector;
  std::optional<Buffer> factor;
};

struct Program {
  bool reverse = false;
  Extent scratch;
  Extent saved;
  Extent narrow;
  Index hoisted_weights = 0;  // counted in elements, as are the next two
  Index recurrent_weights = 0;
  Index widest_operand = 0;
  Index elements = 0;              // the results that the forward nodes write for each row
  bool step_reads_across = false;  // if not, the threads need no barrier between steps

  struct {
    std::vector<Transfer> inputs;
    Phases hoisted;
    Phases step;
    std::vector<Transfer> outputs;
    std::vector<Transfer> states;
  } forward;

  bool records = false;  // if not, the backward program is empty and is not run
  struct {
    std::vector<Transfer> outputs;
    Phases masks;  // masks are drawn again instead of being saved
    Phases step;
    Phases hoisted;
    std::vector<Transfer> inputs;
    std::vector<Transfer> states;
    std::vector<WeightGradient> weights;
    std::vector<VectorGradient> vectors;
  } backward;
};

// Returns each parameter's offset when all are concatenated. One extra entry gives the total size.
std::vector<Index> parameter_starts(const Catalogue& catalogue);

// Returns each vector's offset in Area::kVectors. One extra entry gives the total size.
std::vector<Index> vector_starts(const Catalogue& catalogue, Index lanes);

}  // namespace rnnfast
