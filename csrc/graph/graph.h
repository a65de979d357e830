// The dataflow graph of one time step of one layer and direction, or of one skip connection. It
// does not depend on the device.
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

// A rectangular block of a parameter. A vector parameter counts as one row.
struct Slice {
  int parameter = 0;
  Index start = 0;  // the offset of the first element
  Index rows = 1;
  Index columns = 0;
  Index stride = 0;
};

// The precision to which the operands of matrix products are rounded.
enum class Precision : std::uint8_t { kFull, kBfloat16, kInt8 };

// Lists the parameters of a whole stack, and the slices of them that nodes use.
struct Catalogue {
  Precision precision = Precision::kFull;
  std::vector<Parameter> parameters;
  std::vector<Slice> matrices;
  // Each vector is the sum of its slices, so that bias_ih + bias_hh is added up only once.
  std::vector<std::vector<Slice>> vectors;
};

// A value is a vector for each batch row and step. It is identified by its index in Graph::widths.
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

// output = maths(inputs), elementwise. See graph/maths.h.
struct StageNode {
  std::type_index maths;
  std::vector<Value> inputs;
  std::vector<Keep> keep_inputs;
  Value output;
  Keep keep_output;
};

// Layer norm: gives the concatenated inputs zero mean and unit variance in each row. Each part is
// one gate.
struct NormNode {
  // output = addend + gain * normalised
  struct PartValues {
    Value input;
    Value normalised;
    Value gain;
    // The addend is a bias, or the output of an earlier norm that nothing else reads.
    std::optional<Value> addend;
    Value output;
  };
  std::vector<PartValues> parts;
  Value scale;  // 1 / the row's standard deviation
};

struct Mask {
  enum class Kind : std::uint8_t { kPerStep, kPerCall, kConstant, kResets };
  Kind kind = Kind::kConstant;
  double rate = 0;  // the probability of a zero
  double kept = 1;  // the value of the units that are not dropped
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

// Names where a value is read or written: a sequence or state array, and the first column in it.
struct Port {
  int array = 0;
  Index column = 0;
  int slot = 0;  // in a state array, the index of the layer and direction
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
  std::vector<std::pair<Value, int>> vectors;  // (value, index in Catalogue::vectors)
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
