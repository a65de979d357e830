// Builds a Graph from gates and matrix products, and adds the parameters that they name to the
// catalogue. Pointwise maths is written on the symbols that it returns.
#pragma once

#include "graph/symbol.h"

namespace rnnfast {

// A handle to a pre-activation under construction. It collects products, biases and scaled values
// until `Builder::sum` turns it into a Symbol.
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
  // Symbols point to the builder's graph.
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Symbol input(Index width, Port port);
  void output(Symbol symbol, Port port);

  Gate gate(Index width);
  // Adds weight × the concatenated operands to the gates. The weight's rows are those of the gates,
  // in order.
  void product(const std::string& weight, const std::vector<Symbol>& operands,
               const std::vector<Gate>& gates, RowRange rows = {});
  void add_bias(const std::string& name, const std::vector<Gate>& gates);
  // Adds weight * symbol to the gate, elementwise.
  void add_scaled(const std::string& weight, Symbol symbol, Gate gate);
  Symbol sum(Gate gate);

  // These three return an index in the catalogue, or a value, for any part of a parameter.
  int new_parameter(const Parameter& parameter);
  int matrix(const Slice& slice);
  Symbol vector(const std::vector<Slice>& slices);

  Graph& graph() { return graph_; }
  Graph finish() { return std::move(graph_); }

 protected:
  Symbol mask(Index width, const Mask& mask);
  // Normalises the concatenated symbols, and adds gain * each result to the corresponding gate.
  void add_normalised(const std::string& gain, const std::vector<Symbol>& symbols,
                      const std::vector<Gate>& gates, RowRange rows = {});
  [[nodiscard]] Index width(Gate gate) const { return gates_[gate.index].width; }
  [[nodiscard]] Index total_width(const std::vector<Gate>& gates) const;

 private:
  struct OpenGate {
    Index width;
    std::vector<Term> terms;
    std::vector<Slice> biases;
    std::vector<std::pair<Symbol, Symbol>> scaled;
    std::vector<std::pair<std::size_t, std::size_t>> norms;  // (node index, part index)
  };

  int parameter(const std::string& name, std::vector<Index> shape);

  Catalogue& catalogue_;
  std::string suffix_;
  std::size_t first_parameter_;
  Graph graph_;
  std::vector<OpenGate> gates_;
  std::map<Slice, int> matrices_;
  std::map<std::vector<Slice>, Symbol> vectors_;
};

}  // namespace rnnfast
