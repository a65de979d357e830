#include "plan/fusion.h"

#include <algorithm>

namespace rnnfast {
namespace {

// outer(..., inner(a, b), ...) becomes fused(a, b, the outer node's other operands).
struct Pattern {
  Opcode outer;
  Range positions;  // where among the outer operands the inner node may be
  Opcode inner;
  Opcode fused;
};

// No pattern chains two activations: one long dependency chain is slower than two short loops.
constexpr auto kPatterns = std::to_array<Pattern>({
    {Opcode::kAdd, {0, 2}, Opcode::kMultiply, Opcode::kMultiplyAdd},
    {Opcode::kMultiplyAdd, {2, 3}, Opcode::kMultiply, Opcode::kTwoProducts},
    {Opcode::kMultiply, {0, 2}, Opcode::kTanh, Opcode::kScaledTanh},
    {Opcode::kMultiply, {0, 2}, Opcode::kSigmoid, Opcode::kScaledSigmoid},
    {Opcode::kMultiply, {0, 2}, Opcode::kSubtract, Opcode::kScaledDifference},
    {Opcode::kTanh, {0, 1}, Opcode::kAdd, Opcode::kTanhOfSum},
    {Opcode::kSigmoid, {0, 1}, Opcode::kAdd, Opcode::kSigmoidOfSum},
    {Opcode::kTanhGradient, {0, 1}, Opcode::kMultiply, Opcode::kScaledTanhGradient},
    {Opcode::kSigmoidGradient, {0, 1}, Opcode::kMultiply, Opcode::kScaledSigmoidGradient},
    {Opcode::kTanhGradient, {0, 1}, Opcode::kScaledDifference, Opcode::kDifferenceTanhGradient},
    {Opcode::kSigmoidGradient,
     {0, 1},
     Opcode::kScaledDifference,
     Opcode::kDifferenceSigmoidGradient},
    {Opcode::kBlend, {0, 1}, Opcode::kTanh, Opcode::kBlendOfTanh},
});

// `absorbable` holds the section's earlier nodes that have only one reader.
void apply(const Pattern& pattern, const std::map<Value, const PointwiseNode*>& absorbable,
           PointwiseNode& node) {
  if (node.opcode != pattern.outer) return;
  for (Index position = pattern.positions.begin; position < pattern.positions.end; ++position) {
    const auto found = absorbable.find(node.operands[position]);
    if (found == absorbable.end() || found->second->opcode != pattern.inner) continue;
    const std::vector<Value>& inner = found->second->operands;
    node.opcode = pattern.fused;
    node.operands.erase(node.operands.begin() + position);
    node.operands.insert(node.operands.begin(), inner.begin(), inner.end());
    return;
  }
}

}  // namespace

void fuse(Dataflow& flow) {
  const std::vector<int> reads = count_reads(flow);
  for (std::vector<Node>& nodes : flow.sections) {
    std::map<Value, const PointwiseNode*> absorbable;
    for (Node& node : nodes) {
      auto* pointwise = std::get_if<PointwiseNode>(&node);
      if (pointwise == nullptr) continue;
      for (const Pattern& pattern : kPatterns) apply(pattern, absorbable, *pointwise);
      if (reads[pointwise->target] == 1) absorbable[pointwise->target] = pointwise;
    }
  }
  drop_dead_nodes(flow);
}

}  // namespace rnnfast
