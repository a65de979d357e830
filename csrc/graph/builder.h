// Builds a Graph from gates, matrix products and pointwise stages, and adds the parameters that
// they name to the catalogue.
#pragma once

#include "graph/graph.h"

namespace rnnfast {

// A handle to a pre-activation under construction. It collects products, biases and scaled values
// until `Builder::sum` turns it into a Value.
struct Gate {
  int index;
};

// Selects the rows of a parameter that is split between several products.
struct RowRange {
  Index first = 0;
  Index total = 0;  // the parameter's rows; 0 if the gates take them all
};

class Builder {
 public:
  // `suffix` ends every parameter's name, as in "_l0_reverse".
  Builder(Catalogue& catalogue, std::string suffix);

  Value input(Index width, Port port);
  void output(Value value, Port port);
  [[nodiscard]] Index width(Value value) const { return graph_.widths[value]; }

  Gate gate(Index width);
  // Adds weight × the concatenated operands to the gates. The weight's rows are those of the gates,
  // in order.
  void product(const std::string& weight, const std::vector<Value>& operands,
               const std::vector<Gate>& gates, RowRange rows = {});
  void add_bias(const std::string& name, const std::vector<Gate>& gates);
  // Adds weight * value to the gate, elementwise.
  void add_scaled(const std::string& weight, Value value, Gate gate);
  Value sum(Gate gate);

  template <class Maths>
  Value stage(const std::array<Value, Maths::kInputs.size()>& inputs) {
    static_assert(Maths::kInputs.size() <= kMaxStageInputs);
    const Value result = new_value(width(inputs[0]));
    graph_.nodes.emplace_back(StageNode{typeid(Maths),
                                        {inputs.begin(), inputs.end()},
                                        {Maths::kInputs.begin(), Maths::kInputs.end()},
                                        result,
                                        Maths::kOutput});
    return result;
  }

  Graph finish() { return std::move(graph_); }

 protected:
  Value new_value(Index width);
  Value mask(Index width, const Mask& mask);
  // Normalises the concatenated values, and adds gain * each result to the corresponding gate.
  void add_normalised(const std::string& gain, const std::vector<Value>& values,
                      const std::vector<Gate>& gates, RowRange rows = {});
  [[nodiscard]] Index width(Gate gate) const { return gates_[gate.index].width; }
  [[nodiscard]] Index total_width(const std::vector<Gate>& gates) const;
  Graph& graph() { return graph_; }

 private:
  struct OpenGate {
    Index width;
    std::vector<Term> terms;
    std::vector<Slice> biases;
    std::vector<std::pair<Value, Value>> scaled;
    std::vector<std::pair<std::size_t, std::size_t>> norms;  // (node index, part index)
  };

  int parameter(const std::string& name, std::vector<Index> shape);
  Value vector(std::vector<Slice> slices);

  Catalogue& catalogue_;
  std::string suffix_;
  std::size_t first_parameter_;
  Graph graph_;
  std::vector<OpenGate> gates_;
};

}  // namespace rnnfast
