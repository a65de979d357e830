#include "plan/lower.h"

#include <algorithm>
#include <stdexcept>

#include "plan/phases.h"

namespace rnnfast {
namespace {

int maths_index(std::type_index maths, MathsTypes all) {
  const auto found = std::ranges::find(all, maths);
  if (found == all.end()) {
    throw std::logic_error(std::string("add ") + maths.name() + " to AllMaths in cells/registry.h");
  }
  return static_cast<int>(found - all.begin());
}

void lower_forward(const Graph& graph, MathsTypes maths, const Storage& storage, Program& program) {
  PhaseBuilder hoisted;
  PhaseBuilder step;
  const auto builder_for = [&](Value result) -> PhaseBuilder& {
    return storage.hoisted(result) ? hoisted : step;
  };
  const auto lower_sum = [&](const SumNode& sum) {
    const Buffer& target = storage.of(sum.target);
    std::vector<std::pair<Buffer, int>> hoisted_terms;
    std::vector<std::pair<Buffer, int>> step_terms;
    for (const Term& term : sum.terms) {
      const Buffer& operand = storage.of(term.operand);
      const bool is_hoisted = storage.hoisted(term.operand);
      (is_hoisted ? hoisted_terms : step_terms).emplace_back(operand, term.matrix);
      (is_hoisted ? program.hoisted_weights : program.recurrent_weights) +=
          operand.width * target.width;
      program.widest_operand = std::max(program.widest_operand, operand.width);
    }
    auto addend = sum.bias ? std::optional(storage.of(*sum.bias)) : std::nullopt;
    if (storage.starts_hoisted(sum)) {
      hoisted.add_product(target, addend, hoisted_terms);
      addend = target;
    }
    if (!step_terms.empty()) step.add_product(target, addend, step_terms);
  };
  const auto visitor =
      Match{lower_sum,
            [&](const StageNode& stage) {
              builder_for(stage.output).add(stage_op(stage, maths, storage));
            },
            [&](const NormNode& norm) { builder_for(norm.scale).add(norm_op(norm, storage)); },
            [&](const MaskNode& mask) { hoisted.add(MaskOp{storage.of(mask.target), mask.mask}); }};
  for (const Node& node : graph.nodes) std::visit(visitor, node);

  auto& forward = program.forward;
  forward.hoisted = hoisted.finish();
  forward.step = step.finish();
  for (const auto& [value, port] : graph.inputs)
    forward.inputs.push_back({storage.of(value), port});
  for (const auto& [value, port] : graph.outputs) {
    forward.outputs.push_back({storage.of(value), port});
  }
  for (const State& state : graph.states) {
    forward.states.push_back({storage.of(state.next), state.port});
  }
}

}  // namespace

StageOp stage_op(const StageNode& stage, MathsTypes maths, const Storage& storage) {
  return {maths_index(stage.maths, maths), storage.of(stage.inputs), storage.of(stage.output)};
}

NormOp norm_op(const NormNode& norm, const Storage& storage) {
  if (norm.parts.size() > kMaxNormParts) throw std::logic_error("raise kMaxNormParts");
  NormOp op{{}, storage.of(norm.scale)};
  for (const auto& [input, normalised, gain, addend, output] : norm.parts) {
    op.parts.push_back({storage.of(input), storage.of(normalised), storage.of(gain),
                        addend ? std::optional(storage.of(*addend)) : std::nullopt,
                        storage.of(output)});
  }
  return op;
}

Program lower(const Graph& graph, MathsTypes maths, const std::vector<Index>& vector_starts,
              Index lanes, bool record) {
  Storage storage(graph, vector_starts, lanes, record);
  Program program;
  program.reverse = graph.reverse;
  lower_forward(graph, maths, storage, program);
  if (record) lower_backward(graph, maths, storage, program);
  program.scratch = storage.size(Area::kScratch);
  program.saved = storage.size(Area::kSaved);
  return program;
}

}  // namespace rnnfast
