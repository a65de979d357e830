// A sum of products, biases and moved columns that has no node yet. While it stays open, more can
// be added to it, and it can be sliced or joined, without any work at run time.
#pragma once

#include "graph/builder.h"

namespace rnnfast {

struct LinearForm {
  struct Product {
    Run operand;  // a slice of a value; its `to` is not used
    Slice matrix;
    Index first_column;
  };

  Index width = 0;
  std::vector<Product> products;
  std::vector<Slice> biases;
  std::vector<Run> runs;

  static LinearForm of(Symbol symbol);
  void add(const LinearForm& other);
  // Returns whether the form is only a few slices side by side.
  [[nodiscard]] bool is_view() const;
  // Returns some columns of a view.
  [[nodiscard]] LinearForm sliced(Range columns) const;
};

// Returns whether a term may cover just these columns of a row.
bool is_aligned(Range columns, Index width);

// Turns forms into nodes.
class FormWriter {
 public:
  explicit FormWriter(Builder& builder) : builder_(builder) {}

  Symbol write(const LinearForm& form);

 private:
  Symbol gathered(Index width, const std::vector<Run>& runs);
  Term term_of(const LinearForm::Product& product);

  Builder& builder_;
  std::map<std::pair<Index, std::vector<Run>>, Symbol> gathers_;
};

}  // namespace rnnfast
