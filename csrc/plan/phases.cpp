#include "plan/phases.h"

#include <algorithm>

namespace rnnfast {
namespace {

// Capping a GEMM's depth keeps a tile's weights in the L2 cache while all rows use them. The split
// depends only on the weights' shape, so rounding is the same for every batch.
constexpr Index kMaxProductDepth = 1024;

struct Access {
  std::vector<Buffer> reads_across;
  std::vector<Buffer> writes;
};

Access access_of(const Op& op) {
  Access access;
  std::visit(Match{[&](const ProductOp& product) {
                     for (const Factor& factor : product.factors) {
                       access.reads_across.push_back(factor.operand);
                     }
                     access.writes = {product.target};
                   },
                   [&](const StageOp& stage) { access.writes = {stage.output}; },
                   [&](const StageGradientOp& stage) {
                     for (const auto& d_input : stage.d_inputs) {
                       if (d_input) access.writes.push_back(d_input->buffer);
                     }
                   },
                   [&](const NormOp& norm) {
                     for (const NormOp::PartBuffers& part : norm.parts) {
                       access.reads_across.push_back(part.input);
                       access.writes.push_back(part.output);
                     }
                   },
                   [&](const NormGradientOp& norm) {
                     access.reads_across = norm.d_outputs;
                     for (const auto& d_input : norm.d_inputs) {
                       access.writes.push_back(d_input.buffer);
                     }
                   },
                   [&](const MaskOp& mask) { access.writes = {mask.target}; }},
             op);
  return access;
}

}  // namespace

void PhaseBuilder::add(Op op) {
  const Access access = access_of(op);
  const bool needs_barrier = std::ranges::find_first_of(access.reads_across, written_, same_rows) !=
                             access.reads_across.end();
  if (phases_.empty() || needs_barrier) {
    phases_.emplace_back();
    written_.clear();
  }
  Phase& phase = phases_.back();
  for (const Buffer& buffer : access.writes) {
    phase.width = std::max(phase.width, buffer.width);
    written_.push_back(buffer);
  }
  if (std::holds_alternative<NormOp>(op) || std::holds_alternative<NormGradientOp>(op)) {
    phase.whole_rows = true;
  }
  if (std::holds_alternative<ProductOp>(op)) phase.has_products = true;
  phase.ops.push_back(std::move(op));
}

void PhaseBuilder::add_product(const Buffer& target, std::optional<Buffer> addend,
                               const std::vector<std::pair<Buffer, int>>& terms) {
  ProductOp op{target, addend, {}};
  Index depth_so_far = 0;
  for (const auto& [operand, matrix] : terms) {
    // The piece is even, so that it never splits a pair of bfloat16 values.
    const Index piece =
        round_up(ceil_div(operand.width, ceil_div(operand.width, kMaxProductDepth)), 2);
    for (Index first = 0; first < operand.width; first += piece) {
      const Index depth = std::min(piece, operand.width - first);
      if (depth_so_far + depth > kMaxProductDepth || op.factors.size() == kMaxFactors) {
        add(op);
        op = {target, target, {}};
        depth_so_far = 0;
      }
      op.factors.push_back({operand, matrix, first, depth});
      depth_so_far += depth;
    }
  }
  add(op);
}

}  // namespace rnnfast
