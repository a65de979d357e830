// A Graph made ready to run: values have storage, work that needs no state is hoisted out of the
// recurrence, BPTT is written out, and the points where threads must meet are marked.
//
// Time is cut into blocks. A block's rows are its steps' active batch rows, one step after another.
#pragma once

#include "graph/graph.h"

namespace rnnfast {

// A number of elements that depends on a call's shape.
struct Extent {
  Index per_block_row = 0;
  Index per_batch_row = 0;
  Index fixed = 0;

  [[nodiscard]] Index at(Index block_rows, Index batch_rows) const {
    return per_block_row * block_rows + per_batch_row * batch_rows + fixed;
  }
};

enum class Area : std::uint8_t {
  kScratch,  // reused by every block
  kSaved,    // one frame for each block, kept for BPTT
  kVectors,  // the packed biases, peepholes and gains
  kNarrow,   // a phase's operands in a lower precision; each thread has its own
};

enum class Rows : std::uint8_t {
  kBlock,     // a row for each row of the block
  kPrevious,  // a kBlock buffer one step earlier; the incoming state lies before its first row
  kStep,      // a row for each batch row, rewritten at every step
};

// Rows are padded to whole cache lines. The padding holds anything and never reaches a result.
struct Buffer {
  Area area = Area::kScratch;
  Rows rows = Rows::kBlock;
  Index width = 0;
  Index stride = 0;  // 0 for a vector, which all rows share
  Extent start;
};

// `fixed` grows with every buffer of an area, so it names the buffer.
inline bool same_rows(const Buffer& a, const Buffer& b) {
  return a.area == b.area && a.rows == b.rows && a.start.fixed == b.start.fixed;
}

// Where a gradient goes. Its first contribution overwrites, so buffers are never cleared.
struct Contribution {
  Buffer buffer;
  bool add = false;
};

// Columns [first, first + depth) of an operand, times the same part of a matrix.
struct Factor {
  Buffer operand;
  int matrix;
  Index first;
  Index depth;
};

constexpr int kMaxFactors = 8;

struct ProductOp {
  Buffer target;
  std::optional<Buffer> addend;
  std::vector<Factor> factors;
};

struct StageOp {
  int maths;  // in AllMaths
  std::vector<Buffer> inputs;
  Buffer output;
};

struct StageGradientOp {
  StageOp stage;
  Buffer d_output;
  std::vector<std::optional<Contribution>> d_inputs;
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
};

struct NormGradientOp {
  NormOp norm;
  std::vector<Buffer> d_outputs;
  std::vector<Contribution> d_inputs;
};

struct MaskOp {
  Buffer target;
  Mask mask;
};

using Op = std::variant<ProductOp, StageOp, StageGradientOp, NormOp, NormGradientOp, MaskOp>;

// Ops that can run one after another on a tile of columns, while it is in the first-level cache:
// none reads another column of what the phase writes. Threads meet between phases.
struct Phase {
  std::vector<std::pair<Buffer, Buffer>> narrowed;  // operands, and their copies for the products
  std::vector<Op> ops;
  Index width = 0;  // of the widest op
  bool has_products = false;
  bool whole_rows = false;  // it holds a norm, which would repeat its sums for every tile
};

using Phases = std::vector<Phase>;

struct Transfer {
  Buffer buffer;
  Port port;
  bool add = false;
};

// d matrix += d_target^T × operand, for each matrix that multiplies one operand.
struct WeightGradient {
  Buffer operand;
  std::vector<std::pair<Buffer, int>> matrices;
};

// d vector += the sum of the rows, each times its row of `factor`.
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
  Index hoisted_weights = 0;  // elements
  Index recurrent_weights = 0;
  Index widest_operand = 0;

  struct {
    std::vector<Transfer> inputs;
    Phases hoisted;
    Phases step;
    std::vector<Transfer> outputs;
    std::vector<Transfer> states;
  } forward;

  // Empty unless the call records.
  struct {
    std::vector<Transfer> outputs;
    Phases masks;  // drawn again instead of kept
    Phases step;
    Phases hoisted;
    std::vector<Transfer> inputs;
    std::vector<Transfer> states;
    std::vector<WeightGradient> weights;
    std::vector<VectorGradient> vectors;
  } backward;
};

// Where each parameter starts when they lie end to end; the last entry is the total.
std::vector<Index> parameter_starts(const Catalogue& catalogue);

// Where each of a catalogue's vectors starts in Area::kVectors; the last entry is the total.
std::vector<Index> vector_starts(const Catalogue& catalogue, Index lanes);

}  // namespace rnnfast
