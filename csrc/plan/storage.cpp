#include "plan/storage.h"

#include <algorithm>
#include <numeric>

namespace rnnfast {
namespace {

// Marks the values that BPTT reads. Masks are left out, because BPTT draws them again.
std::vector<bool> find_kept(const Graph& graph) {
  std::vector<bool> kept(graph.widths.size());
  const auto visitor = Match{[&](const SumNode& sum) {
                               for (const Term& term : sum.terms) kept[term.operand] = true;
                             },
                             [&](const StageNode& stage) {
                               for (std::size_t index = 0; index < stage.inputs.size(); ++index) {
                                 if (stage.keep_inputs[index] != Keep::kNothing)
                                   kept[stage.inputs[index]] = true;
                               }
                               if (stage.keep_output != Keep::kNothing) kept[stage.output] = true;
                             },
                             [&](const NormNode& norm) {
                               for (const auto& part : norm.parts) kept[part.normalised] = true;
                               kept[norm.scale] = true;
                             },
                             [](const MaskNode&) {}};
  for (const Node& node : graph.nodes) std::visit(visitor, node);
  for (const Node& node : graph.nodes) {
    if (const auto* mask = std::get_if<MaskNode>(&node)) kept[mask->target] = false;
  }
  return kept;
}

}  // namespace

std::vector<Index> parameter_starts(const Catalogue& catalogue) {
  std::vector<Index> starts{0};
  for (const Parameter& parameter : catalogue.parameters) {
    starts.push_back(std::accumulate(parameter.shape.begin(), parameter.shape.end(), Index{1},
                                     std::multiplies<>()) +
                     starts.back());
  }
  return starts;
}

std::vector<Index> vector_starts(const Catalogue& catalogue, Index lanes) {
  std::vector<Index> starts{0};
  for (const auto& slices : catalogue.vectors) {
    starts.push_back(starts.back() + round_up(slices[0].columns, lanes));
  }
  return starts;
}

Storage::Storage(const Graph& graph, const std::vector<Index>& vector_starts, Index lanes,
                 bool record)
    : lanes_(lanes), buffers_(graph.widths.size()) {
  find_hoisted(graph);
  const std::vector<bool> kept = record ? find_kept(graph) : std::vector<bool>(buffers_.size());
  const std::vector<bool> in_block = find_block_values(graph);

  for (const auto& [value, vector] : graph.vectors) {
    buffers_[value] = {Area::kVectors, Rows::kStep, graph.widths[value], 0,
                       Extent{.fixed = vector_starts[vector]}};
  }
  for (const State& state : graph.states) {
    const Area area = kept[state.previous] || kept[state.next] ? Area::kSaved : Area::kScratch;
    buffers_[state.previous] = allocate(area, Rows::kPrevious, graph.widths[state.next]);
    buffers_[state.next] = buffers_[state.previous];
    buffers_[state.next].rows = Rows::kBlock;
  }
  for (std::size_t value = 0; value < buffers_.size(); ++value) {
    if (buffers_[value].width > 0) continue;
    buffers_[value] =
        allocate(kept[value] ? Area::kSaved : Area::kScratch,
                 kept[value] || in_block[value] ? Rows::kBlock : Rows::kStep, graph.widths[value]);
  }
}

std::vector<Buffer> Storage::of(const std::vector<Value>& values) const {
  std::vector<Buffer> buffers;
  buffers.reserve(values.size());
  for (const Value value : values) buffers.push_back(of(value));
  return buffers;
}

bool Storage::starts_hoisted(const SumNode& sum) const {
  return hoisted(sum.target) ||
         std::ranges::any_of(sum.terms, [&](const Term& term) { return hoisted(term.operand); });
}

Buffer Storage::allocate(Area area, Rows rows, Index width) {
  // Rows or buffers that are a large power of two apart would compete for the same cache sets, so
  // both are padded.
  Index stride = round_up(width, lanes_);
  if (stride % (16 * lanes_) == 0) stride += lanes_;
  Extent& end = area == Area::kSaved ? saved_ : scratch_;
  if (rows == Rows::kPrevious) end.per_batch_row += stride;

  const Buffer buffer{area, rows, width, stride, end};
  (rows == Rows::kStep ? end.per_batch_row : end.per_block_row) += stride;
  end.fixed += 5 * lanes_;
  return buffer;
}

void Storage::find_hoisted(const Graph& graph) {
  hoisted_.assign(graph.widths.size(), true);
  for (const State& state : graph.states) hoisted_[state.previous] = false;
  const auto all_hoisted = [&](const std::vector<Value>& values) {
    return std::ranges::all_of(values, [&](Value value) { return hoisted(value); });
  };
  const auto visitor =
      Match{[&](const SumNode& sum) {
              hoisted_[sum.target] = std::ranges::all_of(
                  sum.terms, [&](const Term& term) { return hoisted(term.operand); });
            },
            [&](const StageNode& stage) { hoisted_[stage.output] = all_hoisted(stage.inputs); },
            [&](const NormNode& norm) {
              const bool is_hoisted = std::ranges::all_of(norm.parts, [&](const auto& part) {
                return hoisted(part.input) && hoisted(part.addend.value_or(part.input));
              });
              hoisted_[norm.scale] = is_hoisted;
              for (const auto& part : norm.parts) {
                hoisted_[part.normalised] = is_hoisted;
                hoisted_[part.output] = is_hoisted;
              }
            },
            [](const MaskNode&) {}};
  for (const Node& node : graph.nodes) std::visit(visitor, node);
}

std::vector<bool> Storage::find_block_values(const Graph& graph) const {
  std::vector<bool> in_block = hoisted_;
  for (const Link& output : graph.outputs) in_block[output.value] = true;
  for (const Node& node : graph.nodes) {
    const auto* sum = std::get_if<SumNode>(&node);
    if (sum != nullptr && starts_hoisted(*sum)) in_block[sum->target] = true;
  }
  return in_block;
}

}  // namespace rnnfast
