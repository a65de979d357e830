#include "plan/lower.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "plan/backward.h"
#include "plan/copies.h"
#include "plan/fusion.h"
#include "plan/hoisting.h"
#include "plan/recomputation.h"
#include "plan/stages.h"

namespace rnnfast {
namespace {

// Capping a GEMM's depth keeps a tile's weights in the L2 cache while all rows use them. The split
// depends only on the weights' shape, so rounding is the same for every batch.
constexpr Index kMaxProductDepth = 1024;

// Writes the ops of one phase.
class PhaseWriter {
 public:
  PhaseWriter(const Graph& graph, const Storage& storage, const std::set<Value>& one_hots)
      : graph_(graph), storage_(storage), one_hots_(one_hots) {}

  Phase write(const PhaseGroups& groups) {
    for (const Group& group : groups) {
      const auto stage = [&](const PointwiseNode& /*first*/) {
        phase_.ops.emplace_back(compile_stage(graph_, storage_, group));
      };
      std::visit(Match{stage, [&](const auto& node) { add(node); }}, *group[0]);
      for (const Value value : outputs_of(*group[0])) {
        phase_.width = std::max(phase_.width, graph_.widths[value]);
      }
    }
    return std::move(phase_);
  }

 private:
  [[nodiscard]] std::optional<Buffer> buffer_of(std::optional<Value> value) const {
    return value ? std::optional(storage_.of(*value)) : std::nullopt;
  }

  // Terms with the same columns share a GEMM. The first GEMM to reach a column takes the addend.
  void add(const SumNode& sum) {
    phase_.has_products = true;
    const Buffer& target = storage_.of(sum.target);
    std::optional<Buffer> addend = buffer_of(sum.addend);
    std::map<Range, std::vector<Term>> blocks;
    for (const Term& term : sum.terms) blocks[term.target_columns].push_back(term);
    std::vector<Range> ranges;
    ranges.reserve(blocks.size());
    for (const auto& [columns, terms] : blocks) ranges.push_back(columns);

    if (const auto whole = blocks.extract({0, target.width})) {
      add_products({target, addend, whole.key()}, whole.mapped());
      addend = target;
    } else if (!is_partition(ranges, target.width)) {
      if (addend != target) add_copy(target, addend);
      addend = target;
    }
    for (const auto& [columns, terms] : blocks) add_products({target, addend, columns}, terms);
  }

  // Copies `source`, or else zeros, to the target.
  void add_copy(const Buffer& target, const std::optional<Buffer>& source) {
    StageOp copy{target.width, {target}, {0.0}, 0, {{Opcode::kCopy, 0, {1}}}};
    if (source) copy.buffers.push_back(*source);
    phase_.ops.emplace_back(std::move(copy));
  }

  // Completes `op` with the terms. A very deep product is split into several ops.
  void add_products(ProductOp op, const std::vector<Term>& terms) {
    if (terms.size() == 1 && one_hots_.contains(terms[0].operand)) {
      const Buffer operand = storage_.of(terms[0].operand, terms[0].operand_columns);
      op.factors.push_back({operand, terms[0].matrix, 0, operand.width});
      op.is_lookup = phase_.whole_rows = true;
      phase_.ops.emplace_back(std::move(op));
      return;
    }
    Index depth_so_far = 0;
    for (const Term& term : terms) {
      const Buffer operand = storage_.of(term.operand, term.operand_columns);
      // The piece is even, so that it never splits a pair of bfloat16 values.
      const Index piece =
          round_up(ceil_div(operand.width, ceil_div(operand.width, kMaxProductDepth)), 2);
      for (Index first = 0; first < operand.width; first += piece) {
        const Index depth = std::min(piece, operand.width - first);
        if (depth_so_far + depth > kMaxProductDepth || op.factors.size() == kMaxFactors) {
          phase_.ops.emplace_back(op);
          op = {op.target, op.target, op.columns};
          depth_so_far = 0;
        }
        op.factors.push_back({operand, term.matrix, first, depth});
        depth_so_far += depth;
      }
    }
    phase_.ops.emplace_back(std::move(op));
  }

  void add(const GatherNode& gather) {
    const Buffer& target = storage_.of(gather.target);
    GatherOp op{target, {}, gather.is_maximum ? Combine::kMaximum : Combine::kAssign};
    if (!is_partition(gather.runs, target.width)) {
      add_copy(target, std::nullopt);
      op.combine = Combine::kAdd;
    }
    for (const Run& run : gather.runs) op.runs.emplace_back(storage_.of(run.source), run);
    phase_.ops.emplace_back(std::move(op));
  }

  void add(const NormNode& norm) {
    if (norm.parts.size() > kMaxNormParts) throw std::logic_error("raise kMaxNormParts");
    phase_.whole_rows = true;
    NormOp op{{}, storage_.of(norm.scale), norm.is_gradient};
    for (const auto& [input, normalised, gain, addend, output] : norm.parts) {
      op.parts.push_back({storage_.of(input), storage_.of(normalised), storage_.of(gain),
                          buffer_of(addend), storage_.of(output)});
    }
    phase_.ops.emplace_back(std::move(op));
  }

  void add(const MaskNode& mask) {
    phase_.ops.emplace_back(MaskOp{storage_.of(mask.target), mask.mask});
  }

  const Graph& graph_;
  const Storage& storage_;
  const std::set<Value>& one_hots_;
  Phase phase_;
};

// Returns the wide results of `equal`, which is how an id becomes a one-hot row.
std::set<Value> find_one_hots(const Dataflow& flow) {
  constexpr Index kMinWidth = 128;
  std::set<Value> found;
  for (const Section section : {kHoisted, kStep}) {
    for (const Node& node : flow.sections[section]) {
      const auto* pointwise = std::get_if<PointwiseNode>(&node);
      if (pointwise != nullptr && pointwise->opcode == Opcode::kEqual &&
          flow.graph.widths[pointwise->target] >= kMinWidth) {
        found.insert(pointwise->target);
      }
    }
  }
  return found;
}

void measure_work(const Dataflow& flow, Program& program) {
  for (const Section section : {kHoisted, kStep}) {
    Index& weights = section == kHoisted ? program.hoisted_weights : program.recurrent_weights;
    for (const Node& node : flow.sections[section]) {
      program.elements += flow.graph.widths[outputs_of(node)[0]];
      for_each_input(node, [&](Value /*value*/, Reads reads) {
        program.step_reads_across |= section == kStep && reads == Reads::kAcross;
      });
      const auto* sum = std::get_if<SumNode>(&node);
      if (sum == nullptr) continue;
      for (const Term& term : sum->terms) {
        weights += term.operand_columns.size() * term.target_columns.size();
        program.widest_operand = std::max(program.widest_operand, term.operand_columns.size());
      }
    }
  }
}

void list_parameter_gradients(const Dataflow& flow, const Storage& storage, Program& program) {
  std::map<std::pair<Value, Range>, std::vector<MatrixUse>> by_operand;
  for (const MatrixUse& use : flow.matrix_uses) {
    by_operand[{use.term.operand, use.term.operand_columns}].push_back(use);
  }
  std::set<int> seen;
  for (auto& [operand, uses] : by_operand) {
    // In the weights' order, a GPU can batch the gates' GEMMs.
    std::ranges::stable_sort(uses, {}, [](const MatrixUse& use) { return use.term.matrix; });
    WeightGradient gradient{storage.of(operand.first, operand.second)};
    for (const auto& [term, d_target] : uses) {
      gradient.matrices.push_back({storage.of(d_target, term.target_columns), term.matrix,
                                   seen.insert(term.matrix).second});
    }
    program.backward.weights.push_back(std::move(gradient));
  }
  for (const auto& [vector, rows, factor] : flow.vector_uses) {
    program.backward.vectors.push_back(
        {storage.of(rows), vector, factor ? std::optional(storage.of(*factor)) : std::nullopt});
  }
}

Program write_program(const Dataflow& flow, const Order& order, const Storage& storage) {
  const std::set<Value> one_hots = find_one_hots(flow);
  const auto phases = [&](Section section) {
    Phases written;
    for (const PhaseGroups& groups : order[section]) {
      written.push_back(PhaseWriter(flow.graph, storage, one_hots).write(groups));
    }
    return written;
  };
  const auto sequences = [&](const std::vector<Link>& links) {
    std::vector<Transfer> transfers;
    transfers.reserve(links.size());
    for (const auto& [value, port] : links) transfers.push_back({storage.of(value), port});
    return transfers;
  };
  const auto states = [&](const std::vector<State>& list) {
    std::vector<Transfer> transfers;
    transfers.reserve(list.size());
    for (const State& state : list) transfers.push_back({storage.of(state.next), state.port});
    return transfers;
  };
  const Graph& graph = flow.graph;
  Program program{graph.reverse, storage.size(Area::kScratch), storage.size(Area::kSaved)};
  program.forward = {sequences(graph.inputs), phases(kHoisted), phases(kStep),
                     sequences(graph.outputs), states(graph.states)};
  program.backward = {sequences(flow.d_outputs), phases(kRedrawnMasks),    phases(kBackwardStep),
                      phases(kBackwardHoisted),  sequences(flow.d_inputs), states(flow.carries)};
  list_parameter_gradients(flow, storage, program);
  return program;
}

}  // namespace

Program lower(Graph graph, const std::vector<Index>& vector_starts, Index lanes,
              const GradientFilter* filter) {
  Dataflow flow = hoist(std::move(graph));
  const bool record = filter != nullptr;
  if (record) {
    differentiate(flow);
    filter->prune(flow);
  }
  remove_gradient_markers(flow);
  give_results_buffers(flow);
  drop_dead_nodes(flow);
  if (record) recompute_cheap_values(flow);
  fuse(flow);
  protect_carries(flow);

  const Order order = order_nodes(flow);
  Program program = write_program(flow, order, Storage(flow, order, vector_starts, lanes));
  program.records = record;
  measure_work(flow, program);
  return program;
}

}  // namespace rnnfast
