#include "graph/normalise.h"

#include <algorithm>
#include <utility>

#include "graph/linear_form.h"

namespace rnnfast {
namespace {

// Beyond this many, a node is computed whole, and its readers copy their columns.
constexpr std::size_t kMaxPieces = 32;

struct Piece {
  Range columns;
  std::size_t readers;
  LinearForm form;
};

// Returns the disjoint pieces that hold the ranges.
std::vector<Piece> pieces_for(std::vector<Range> ranges, Index width, bool can_split) {
  std::ranges::sort(ranges);
  std::vector<Piece> pieces;
  for (const Range range : ranges) {
    if (pieces.empty() || range.begin >= pieces.back().columns.end) pieces.push_back({range, 0});
    pieces.back().columns.end = std::max(pieces.back().columns.end, range.end);
    ++pieces.back().readers;
  }
  if (pieces.empty() || (can_split && pieces.size() <= kMaxPieces)) return pieces;
  return {{{0, width}, ranges.size()}};
}

class Normaliser {
 public:
  Normaliser(const Definition& definition, Cell& cell)
      : definition_(definition), nodes_(definition.nodes), cell_(cell), writer_(cell) {}

  Symbol declare() {
    for (const Parameter& array : definition_.arrays) arrays_.push_back(cell_.new_parameter(array));
    find_pieces();
    cell_.x();  // BPTT writes the gradient of x even if the step ignores it.
    for (const auto& [start, next] : definition_.states) {
      states_.push_back(cell_.state(static_cast<int>(states_.size()), whole(start)));
    }
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      for (Piece& piece : pieces_[index]) piece.form = form_of(nodes_[index], piece.columns);
      require(std::ssize(cell_.graph().widths) <= kMaxValues, "the step has too many operations");
    }
    // An output that is a state's next value is taken after zoneout, as in the built-in cells.
    std::optional<Symbol> output;
    for (std::size_t index = 0; index < states_.size(); ++index) {
      const Index next = definition_.states[index].second;
      const Symbol updated = cell_.update(states_[index], whole(next));
      if (!output && next == definition_.output) output = updated;
    }
    return output ? *output : whole(definition_.output);
  }

 private:
  [[nodiscard]] Range all_of(Index node) const { return {0, nodes_[node].width}; }

  void find_pieces() {
    std::vector<std::vector<Range>> read(nodes_.size());
    read[definition_.output].push_back(all_of(definition_.output));
    for (const auto& [start, next] : definition_.states) read[next].push_back(all_of(next));
    pieces_.resize(nodes_.size());
    for (std::size_t index = nodes_.size(); index-- > 0;) {
      const DefinitionNode& node = nodes_[index];
      if (node.op == "number" || node.op == "vector") continue;
      const bool is_pointwise = opcode_named(node.op).has_value();
      pieces_[index] = pieces_for(std::move(read[index]), node.width,
                                  is_pointwise || node.op == "product" || node.op == "gather");
      for (const Piece& piece : pieces_[index]) {
        if (node.op == "gather") {
          for (const Run& run : clipped(runs_of(node), piece.columns)) {
            read[run.source].push_back(run.source_columns());
          }
          continue;
        }
        for (const Index operand : node.operands) {
          read[operand].push_back(is_pointwise ? piece.columns : all_of(operand));
        }
      }
    }
  }

  [[nodiscard]] Slice slice(const DefinitionNode& node) const {
    Slice found = slice_of(definition_, node);
    found.parameter = arrays_[found.parameter];
    return found;
  }

  // Returns some columns of a node, for one of the readers that `find_pieces` counted.
  LinearForm take(Index index, Range columns) {
    const DefinitionNode& node = nodes_[index];
    if (node.op == "number") {
      return LinearForm::of(constant(cell_.graph(), node.number, columns.size()));
    }
    if (node.op == "vector") {
      return {.width = columns.size(), .biases = {slice(node).block({0, 1}, columns)}};
    }
    Piece& piece = *std::ranges::find_if(
        pieces_[index], [&](const Piece& one) { return columns.end <= one.columns.end; });
    if (piece.readers == 1 && piece.columns == columns) return std::move(piece.form);
    piece.form = as_view(std::move(piece.form));
    return piece.form.sliced(columns.shifted(-piece.columns.begin));
  }

  Symbol whole(Index node) { return writer_.write(take(node, all_of(node))); }

  LinearForm as_view(LinearForm form) {
    return form.is_view() ? std::move(form) : LinearForm::of(writer_.write(form));
  }

  LinearForm form_of(const DefinitionNode& node, Range columns) {
    if (node.op == "product") return product(node, columns);
    if (node.op == "gather") return gathered(clipped(runs_of(node), columns), columns.size());
    if (node.op != "add") return LinearForm::of(computed(node, columns));
    LinearForm sum = take(node.operands[0], columns);
    sum.add(take(node.operands[1], columns));
    return sum;
  }

  Symbol computed(const DefinitionNode& node, Range columns) {
    if (const std::optional<Opcode> opcode = opcode_named(node.op)) {
      std::vector<Symbol> operands;
      operands.reserve(node.operands.size());
      for (const Index operand : node.operands) {
        operands.push_back(writer_.write(take(operand, columns)));
      }
      return pointwise(*opcode, operands);
    }
    if (node.op == "state") return states_[node.attributes[0]];
    if (node.op == "input") {
      require(node.width == cell_.x().width(), "the step's input has the wrong width");
      return cell_.x();
    }
    const Symbol operand = whole(node.operands[0]);
    if (node.op == "input_dropout") return cell_.drop(operand, MaskStream::kInput);
    if (node.op == "recurrent_dropout") return cell_.drop(operand, MaskStream::kRecurrent);
    const Index group = operand.width() / node.width;
    std::vector<Run> runs;
    runs.reserve(node.width);
    for (Index to = 0; to < node.width; ++to) {
      runs.push_back({operand.value, to * group, 1, to, 0, group});
    }
    return gather(cell_.graph(), node.width, std::move(runs), true);
  }

  // A product with a join is the sum of the products with its parts.
  LinearForm product(const DefinitionNode& node, Range columns) {
    const Index operand = node.operands[0];
    LinearForm form{columns.size()};
    for (const Run& part : as_view(take(operand, all_of(operand))).runs) {
      form.products.push_back({part, slice(node).block(columns, part.target_columns()), 0});
    }
    return form;
  }

  LinearForm gathered(const std::vector<Run>& runs, Index width) {
    std::vector<LinearForm> sources;
    bool is_block_diagonal = true;
    for (const Run& run : runs) {
      const LinearForm& source = sources.emplace_back(take(run.source, run.source_columns()));
      is_block_diagonal &= run.is_slice() && is_aligned(run.target_columns(), width) &&
                           source.biases.empty() && source.runs.empty();
    }
    if (runs.size() == 1 && runs[0].is_slice() && runs[0].count == width) return sources[0];

    LinearForm form{width};
    for (std::size_t index = 0; index < runs.size(); ++index) {
      if (!is_block_diagonal) {
        move_columns(as_view(std::move(sources[index])), runs[index], form);
        continue;
      }
      for (LinearForm::Product& block : sources[index].products) {
        block.first_column += runs[index].to;
      }
      form.add(sources[index]);
    }
    return form;
  }

  // Adds a run to the form. `view` holds just the columns that the run spans.
  void move_columns(const LinearForm& view, Run run, LinearForm& form) {
    if (run.is_slice()) {
      for (Run part : view.runs) {
        part.to += run.to;
        form.runs.push_back(part);
      }
      return;
    }
    const Run source = (view.runs.size() == 1 ? view : LinearForm::of(writer_.write(view))).runs[0];
    run.from += source.from - run.source_columns().begin;
    run.source = source.source;
    form.runs.push_back(run);
  }

  const Definition& definition_;
  const std::vector<DefinitionNode>& nodes_;
  Cell& cell_;
  FormWriter writer_;
  std::vector<int> arrays_;  // each one's index in the catalogue
  std::vector<Symbol> states_;
  std::vector<std::vector<Piece>> pieces_;
};

}  // namespace

DeclareStep defined_cell(std::vector<Definition> layers) {
  for (const Definition& definition : layers) validate(definition);
  return [layers = std::move(layers)](Cell& cell) {
    require(std::ssize(layers) == cell.spec().layers(), "there must be a step for each layer");
    return Normaliser(layers[cell.layer()], cell).declare();
  };
}

}  // namespace rnnfast
