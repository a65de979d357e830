// The dataflow graph of one time step of one layer and direction, or of one skip connection. It
// does not depend on the device. Each value is written by one node, and nodes follow their inputs.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/checks.h"
#include "graph/opcodes.h"
#include "graph/runs.h"

namespace rnnfast {

struct Parameter {
  std::string name;
  std::vector<Index> shape;
};

// A rectangular block of a parameter. A vector counts as one row, and a matrix has a row for each
// output.
struct Slice {
  int parameter = 0;
  Index start = 0;  // the offset of the first element
  Index rows = 1;
  Index columns = 0;
  Index stride = 0;  // between rows; if transposed, between columns
  bool transposed = false;

  [[nodiscard]] Index row_stride() const { return transposed ? 1 : stride; }
  [[nodiscard]] Index column_stride() const { return transposed ? stride : 1; }
  [[nodiscard]] Slice block(Range of_rows, Range of_columns) const {
    return {
        parameter,      start + of_rows.begin * row_stride() + of_columns.begin * column_stride(),
        of_rows.size(), of_columns.size(),
        stride,         transposed};
  }
  auto operator<=>(const Slice&) const = default;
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

// A term's columns start at a multiple of this, and end at one or at the end of the row. They are
// then whole cache lines in either dtype.
constexpr Index kColumnAlignment = 16;

// Adds matrix × some columns of the operand to some columns of a sum. One block of a block-diagonal
// product is a term.
struct Term {
  Value operand;
  int matrix;
  Range operand_columns;
  Range target_columns;
};

// target = addend + the sum of the terms. In BPTT, the terms use their matrices' transposes.
struct SumNode {
  Value target;
  std::optional<Value> addend;
  std::vector<Term> terms;
};

// target = opcode(operands), elementwise. All have one width.
struct PointwiseNode {
  Value target;
  Opcode opcode;
  std::vector<Value> operands;
};

// Sets each column of the target to the sum or the maximum of what the runs bring to it, or to zero
// if they bring nothing. The runs of a maximum are reductions of disjoint parts of one source.
struct GatherNode {
  Value target;
  std::vector<Run> runs;
  bool is_maximum = false;
};

// Layer norm: gives the concatenated inputs zero mean and unit variance in each row. Each part is
// one gate.
struct NormNode {
  // output = addend + gain * normalised
  struct PartValues {
    Value input;
    Value normalised;
    Value gain;
    std::optional<Value> addend;
    Value output;
  };
  std::vector<PartValues> parts;
  Value scale;  // 1 / the row's standard deviation
  // With this, `input` and `output` are their gradients, and the node computes the first from the
  // second.
  bool is_gradient = false;
};

struct Mask {
  enum class Kind : std::uint8_t { kPerStep, kPerCall, kResets };
  Kind kind = Kind::kResets;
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

using Node = std::variant<SumNode, PointwiseNode, GatherNode, NormNode, MaskNode>;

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
  std::map<Value, int> vectors;       // each value's index in Catalogue::vectors
  std::map<Value, double> constants;  // the number in every column
  bool reverse = false;

  // Returns whether the value is the same in every row and step, and so has no node and no rows.
  [[nodiscard]] bool is_uniform(Value value) const {
    return vectors.contains(value) || constants.contains(value);
  }
};

// Joins lambdas into one visitor for a variant.
template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Match(Cases...) -> Match<Cases...>;

// A node reads an input either in the columns that it writes, or across the row. The second must
// wait for the other threads that write the row.
enum class Reads : std::uint8_t { kOwnColumns, kAcross };

// Calls body(value, reads) for each input. The value is a reference, through which a node that is
// not const can be changed.
// NOLINTBEGIN(misc-const-correctness)
template <class AnyNode, class Body>
void for_each_input(AnyNode& node, const Body& body) {
  const auto optional = [&](auto& value) {
    if (value) body(*value, Reads::kOwnColumns);
  };
  if (auto* sum = std::get_if<SumNode>(&node)) {
    optional(sum->addend);
    for (auto& term : sum->terms) body(term.operand, Reads::kAcross);
  } else if (auto* pointwise = std::get_if<PointwiseNode>(&node)) {
    for (auto& operand : pointwise->operands) body(operand, Reads::kOwnColumns);
  } else if (auto* gather = std::get_if<GatherNode>(&node)) {
    for (auto& run : gather->runs) body(run.source, Reads::kAcross);
  } else if (auto* norm = std::get_if<NormNode>(&node)) {
    for (auto& part : norm->parts) {
      body(norm->is_gradient ? part.output : part.input, Reads::kAcross);
      if (norm->is_gradient) body(part.normalised, Reads::kAcross);
      body(part.gain, Reads::kOwnColumns);
      optional(part.addend);
    }
    if (norm->is_gradient) body(norm->scale, Reads::kAcross);
  }
}
// NOLINTEND(misc-const-correctness)

inline std::vector<Value> outputs_of(const Node& node) {
  const auto of_norm = [](const NormNode& norm) {
    std::vector<Value> values;
    for (const NormNode::PartValues& part : norm.parts) {
      values.push_back(norm.is_gradient ? part.input : part.output);
      if (!norm.is_gradient) values.push_back(part.normalised);
    }
    if (!norm.is_gradient) values.push_back(norm.scale);
    return values;
  };
  return std::visit(Match{of_norm, [](const auto& other) { return std::vector{other.target}; }},
                    node);
}

}  // namespace rnnfast
