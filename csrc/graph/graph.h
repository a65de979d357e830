// One time step of one pass over the sequence, as a list of nodes. No device appears here.
#pragma once

#include <optional>
#include <string>
#include <typeindex>
#include <variant>
#include <vector>

#include "base/checks.h"
#include "graph/maths.h"

namespace rnnfast {

struct Parameter {
  std::string name;
  std::vector<Index> shape;
};

// A block of a parameter. A vector parameter counts as one row.
struct Slice {
  int parameter = 0;
  Index start = 0;  // of the block's first element
  Index rows = 1;
  Index columns = 0;
  Index stride = 0;
};

// What the operands of the matrix products are rounded to.
enum class Precision : std::uint8_t { kFull, kBfloat16, kInt8 };

// The parameters of a whole stack, and the pieces of them that nodes use.
struct Catalogue {
  Precision precision = Precision::kFull;
  std::vector<Parameter> parameters;
  std::vector<Slice> matrices;
  std::vector<std::vector<Slice>> vectors;  // each is the sum of its slices, as two biases are
};

// One row of numbers for each batch row and step; an index into Graph::widths.
using Value = int;

struct Term {
  Value operand;
  int matrix;
};

// target = bias + the sum of matrix × operand
struct SumNode {
  Value target;
  std::optional<Value> bias;
  std::vector<Term> terms;
};

struct StageNode {
  std::type_index maths;
  std::vector<Value> inputs;
  std::vector<Keep> keep_inputs;
  Value output;
  Keep keep_output;
};

// Gives the inputs, side by side, zero mean and unit variance in each row.
struct NormNode {
  // output = addend + gain * normalised
  struct PartValues {
    Value input;
    Value normalised;
    Value gain;
    std::optional<Value>
        addend;  // a bias, or the output of an earlier norm that nothing else reads
    Value output;
  };
  std::vector<PartValues> parts;
  Value scale;  // 1 / the row's standard deviation
};

struct Mask {
  enum class Kind : std::uint8_t { kPerStep, kPerCall, kConstant, kResets };
  Kind kind = Kind::kConstant;
  double rate = 0;  // the chance of a zero
  double kept = 1;  // the value elsewhere
  std::uint64_t stream = 0;
  Index first_unit = 0;
};

// Inverted dropout scales the kept units up, so that their expectation is unchanged.
inline double dropout_scale(double rate) { return rate < 1 ? 1 / (1 - rate) : 0; }

inline Mask dropout_mask(double rate, std::uint64_t stream) {
  require(rate >= 0 && rate <= 1, "a dropout rate must be from 0 to 1");
  return {Mask::Kind::kPerCall, rate, dropout_scale(rate), stream};
}

struct MaskNode {
  Value target;
  Mask mask;
};

using Node = std::variant<SumNode, StageNode, NormNode, MaskNode>;

// Columns of an array that passes read and write: a sequence or a state.
struct Port {
  int array = 0;
  Index column = 0;
  int slot = 0;  // a state array's layer and direction
};

struct Link {
  Value value;
  Port port;
};

struct State {
  Value previous;
  Value next;
  Port port;
};

struct Graph {
  std::vector<Index> widths;
  std::vector<Node> nodes;
  std::vector<Link> inputs;
  std::vector<Link> outputs;
  std::vector<State> states;
  std::vector<std::pair<Value, int>> vectors;  // the values that are Catalogue::vectors
  bool reverse = false;
};

// Joins lambdas into one visitor for a variant.
template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Match(Cases...) -> Match<Cases...>;

}  // namespace rnnfast
