#include "graph/definition.h"

#include <algorithm>
#include <cstdlib>

#include "graph/options.h"

namespace rnnfast {
namespace {

// An LSTM has about 20 nodes, and an sLSTM with 64 heads about 200.
constexpr Index kMaxNodes = 10000;
constexpr Index kMaxLinks = 100000;  // operands and runs, in all
constexpr Index kMaxTotalWidth = Index{1} << 26;
constexpr Index kMaxArraySize = Index{1} << 36;
constexpr std::size_t kMaxStates = 1024;
constexpr std::size_t kRunFields = 6;

Index size_of(const Parameter& array) {
  Index size = 1;
  for (const Index extent : array.shape) {
    require(extent >= 1 && extent <= kMaxArraySize / size, "an array is empty or too large");
    size *= extent;
  }
  return size;
}

class NodeChecker {
 public:
  NodeChecker(const Definition& definition, Index index)
      : definition_(definition), node_(definition.nodes[index]) {
    require_in_range("its width is", node_.width, 1, kMaxWidth);
    for (const Index operand : node_.operands) {
      require(operand >= 0 && operand < index, "an operand is not an earlier node");
    }
    // With this bound, no product of an attribute and a width overflows.
    for (const Index attribute : node_.attributes) {
      require_in_range("an attribute is", attribute, -kMaxArraySize, kMaxArraySize);
    }
  }

  void check() const {
    const std::string& op = node_.op;
    if (op == "input" || op == "number") {
      require_counts(0, 0);
    } else if (op == "state") {
      require_counts(0, 1);
      require_in_range("its state is", node_.attributes[0], 0, std::ssize(definition_.states) - 1);
      require_own_width(definition_.states[node_.attributes[0]].first);
    } else if (op == "vector" || op == "product") {
      require_counts(op == "vector" ? 0 : 1, op == "vector" ? 2 : 4);
      check_slice();
    } else if (op == "gather") {
      check_runs();
    } else if (op == "row_maximum") {
      require_counts(1, 0);
      require(width_of(node_.operands[0]) % node_.width == 0, "its groups are not equal");
    } else {
      const std::optional<Opcode> opcode = opcode_named(op);
      require(opcode || op == "input_dropout" || op == "recurrent_dropout",
              "this rnnfast has no such operation");
      require_counts(opcode ? info(*opcode).operands : 1, 0);
      for (const Index operand : node_.operands) require_own_width(operand);
    }
  }

 private:
  [[nodiscard]] Index width_of(Index node) const { return definition_.nodes[node].width; }

  void require_own_width(Index node) const {
    require(width_of(node) == node_.width, "it reads a value of another width");
  }

  void require_counts(Index operands, Index attributes) const {
    require(std::ssize(node_.operands) == operands && std::ssize(node_.attributes) == attributes,
            "it has the wrong number of operands or attributes");
  }

  void check_slice() const {
    require_in_range("its array is", node_.attributes[0], 0, std::ssize(definition_.arrays) - 1);
    const Slice slice = slice_of(definition_, node_);
    const Index line = slice.transposed ? slice.rows : slice.columns;
    require(node_.op == "vector" || (slice.stride >= line && slice.stride <= kMaxStride),
            "its stride is out of range");
    const Index last = slice.start + (slice.rows - 1) * slice.row_stride() +
                       (slice.columns - 1) * slice.column_stride();
    require(slice.start >= 0 && last < size_of(definition_.arrays[slice.parameter]),
            "it reads outside its array");
  }

  void check_runs() const {
    const std::vector<Index>& fields = node_.attributes;
    require(!fields.empty() && fields.size() % kRunFields == 0, "its runs are incomplete");
    for (std::size_t first = 0; first < fields.size(); first += kRunFields) {
      require_in_range("a run's operand is", fields[first], 0, std::ssize(node_.operands) - 1);
    }
    for (const Run& run : runs_of(node_)) {
      require_in_range("a run's count is", run.count, 1, kMaxWidth);
      require(std::max(std::abs(run.from_step), std::abs(run.to_step)) <= kMaxWidth &&
                  (run.from_step != 0 || run.to_step != 0),
              "a run's step is out of range");
      const Range from = run.source_columns();
      const Range to = run.target_columns();
      require(from.begin >= 0 && from.end <= width_of(run.source) && to.begin >= 0 &&
                  to.end <= node_.width,
              "a run lies outside its row");
    }
  }

  // cuBLAS takes a stride in 32 bits.
  static constexpr Index kMaxStride = Index{1} << 30;
  const Definition& definition_;
  const DefinitionNode& node_;
};

void check_totals(const Definition& definition) {
  require_in_range("the step's number of operations is", std::ssize(definition.nodes), 1,
                   kMaxNodes);
  require_in_range("the step's number of arrays is", std::ssize(definition.arrays), 0, kMaxNodes);
  require_in_range("the step's number of states is", std::ssize(definition.states), 1, kMaxStates);
  Index links = 0;
  Index width = 0;
  for (const DefinitionNode& node : definition.nodes) {
    links += std::ssize(node.operands) + std::ssize(node.attributes) / Index{kRunFields};
    const Index columns = std::clamp<Index>(node.width, 0, kMaxWidth);
    if (node.op == "row_maximum") links += columns;  // Each of its groups becomes a run.
    width += columns;
  }
  require_in_range("the step's number of operands and runs of columns is", links, 0, kMaxLinks);
  require_in_range("the total width of the step's values is", width, 0, kMaxTotalWidth);
  for (const Parameter& array : definition.arrays) size_of(array);
}

}  // namespace

std::optional<Opcode> opcode_named(std::string_view name) {
  const auto index = std::ranges::find(kOpcodes, name, &OpcodeInfo::name) - kOpcodes.begin();
  if (index > static_cast<int>(Opcode::kCustomGradient)) return std::nullopt;
  return static_cast<Opcode>(index);
}

Slice slice_of(const Definition& definition, const DefinitionNode& node) {
  const std::vector<Index>& fields = node.attributes;
  const auto array = static_cast<int>(fields[0]);
  if (node.op == "vector") return {array, fields[1], 1, node.width, 0};
  const Index depth = definition.nodes[node.operands[0]].width;
  return {array, fields[1], node.width, depth, fields[2], fields[3] != 0};
}

std::vector<Run> runs_of(const DefinitionNode& node) {
  std::vector<Run> runs;
  for (auto field = node.attributes.begin(); field != node.attributes.end(); field += kRunFields) {
    runs.push_back({static_cast<Value>(node.operands[field[0]]), field[1], field[2], field[3],
                    field[4], field[5]});
  }
  return runs;
}

void validate(const Definition& definition) {
  check_totals(definition);
  const std::vector<DefinitionNode>& nodes = definition.nodes;
  const Index last = std::ssize(nodes) - 1;
  require_in_range("the step's output is node", definition.output, 0, last);
  for (const auto& [start, next] : definition.states) {
    require_in_range("a state's start is node", start, 0, last);
    require_in_range("a state's next value is node", next, 0, last);
    require(nodes[start].op == "number" || nodes[start].op == "vector",
            "a state must start from a number or a vector");
    require(nodes[start].width == nodes[next].width, "a state changes its width");
  }
  for (Index index = 0; index <= last; ++index) {
    try {
      NodeChecker(definition, index).check();
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument("node " + std::to_string(index) +
                                  " of the step is invalid: " + error.what());
    }
  }
}

}  // namespace rnnfast
