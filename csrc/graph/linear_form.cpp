#include "graph/linear_form.h"

#include <algorithm>

namespace rnnfast {

LinearForm LinearForm::of(Symbol symbol) {
  return {.width = symbol.width(), .runs = {{symbol.value, 0, 1, 0, 1, symbol.width()}}};
}

void LinearForm::add(const LinearForm& other) {
  products.insert(products.end(), other.products.begin(), other.products.end());
  biases.insert(biases.end(), other.biases.begin(), other.biases.end());
  runs.insert(runs.end(), other.runs.begin(), other.runs.end());
}

bool LinearForm::is_view() const {
  constexpr std::size_t kMaxSlices = 32;
  return products.empty() && biases.empty() && runs.size() <= kMaxSlices &&
         std::ranges::all_of(runs, &Run::is_slice) && is_partition(runs, width);
}

LinearForm LinearForm::sliced(Range columns) const {
  return {.width = columns.size(), .runs = clipped(runs, columns)};
}

bool is_aligned(Range columns, Index width) {
  return columns.begin % kColumnAlignment == 0 &&
         (columns.end % kColumnAlignment == 0 || columns.end == width);
}

Symbol FormWriter::write(const LinearForm& form) {
  Graph& graph = builder_.graph();
  std::optional<Symbol> total;
  if (!form.biases.empty()) total = builder_.vector(form.biases);
  if (!form.products.empty()) {
    SumNode sum{0, total ? std::optional(total->value) : std::nullopt};
    for (const LinearForm::Product& product : form.products) sum.terms.push_back(term_of(product));
    total = new_value(graph, form.width);
    sum.target = total->value;
    graph.nodes.emplace_back(std::move(sum));
  }
  const auto add = [&](Symbol symbol) { total = total ? *total + symbol : symbol; };
  std::vector<Run> moved;
  for (const Run& run : form.runs) {
    if (run.is_slice() && run.count == form.width && run.count == graph.widths[run.source]) {
      add({&graph, run.source});
    } else {
      moved.push_back(run);
    }
  }
  if (!moved.empty()) add(gathered(form.width, moved));
  return total ? *total : constant(graph, 0, form.width);
}

Symbol FormWriter::gathered(Index width, const std::vector<Run>& runs) {
  const auto [entry, is_new] = gathers_.try_emplace({width, runs});
  if (is_new) entry->second = gather(builder_.graph(), width, runs);
  return entry->second;
}

Term FormWriter::term_of(const LinearForm::Product& product) {
  Symbol operand{&builder_.graph(), product.operand.source};
  Range columns = product.operand.source_columns();
  if (!is_aligned(columns, operand.width())) {
    operand = gathered(columns.size(), {{operand.value, columns.begin, 1, 0, 1, columns.size()}});
    columns = {0, columns.size()};
  }
  return {with_rows(operand).value, builder_.matrix(product.matrix), columns,
          Range{0, product.matrix.rows}.shifted(product.first_column)};
}

}  // namespace rnnfast
