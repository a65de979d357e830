// Derives BPTT by reverse-mode differentiation of a Graph.
#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "graph/option_maths.h"
#include "plan/lower.h"
#include "plan/phases.h"

namespace rnnfast {
namespace {

class BackwardLowering {
 public:
  BackwardLowering(const Graph& graph, MathsTypes maths, Storage& storage, Program& program)
      : graph_(graph),
        maths_(maths),
        storage_(storage),
        program_(program),
        vectors_(graph.vectors.begin(), graph.vectors.end()) {
    for (const Node& node : graph.nodes) {
      if (const auto* sum = std::get_if<SumNode>(&node)) add_products(*sum);
      if (const auto* mask = std::get_if<MaskNode>(&node)) add_mask(*mask);
      if (const auto* norm = std::get_if<NormNode>(&node)) add_norm(*norm);
    }
  }

  void run() {
    auto& backward = program_.backward;
    for (const State& state : graph_.states) {
      // One buffer carries a state's gradient back through time. A row whose last step has not been
      // reached yet keeps the gradient of the final state there.
      const Buffer carried = storage_.allocate(Area::kScratch, Rows::kStep, width(state.next));
      gradients_[state.next] = {carried, true};
      gradients_[state.previous] = {carried, false};
      successors_[state.previous] = state.next;
      backward.states.push_back({carried, state.port});
    }

    for (const Link& output : graph_.outputs) seed(output);
    lower_nodes(false);
    for (const State& state : graph_.states) complete(state.previous);
    backward.step = std::exchange(phases_, {}).finish();

    lower_nodes(true);
    for (const auto& [value, port] : graph_.inputs) {
      backward.inputs.push_back({complete(value), port});
    }
    backward.hoisted = phases_.finish();
    backward.masks = masks_.finish();
    list_parameter_gradients();
  }

 private:
  struct Gradient {
    Buffer buffer;
    bool written = false;
  };

  [[nodiscard]] Index width(Value value) const { return graph_.widths[value]; }

  void add_products(const SumNode& sum) {
    sums_.insert(sum.target);
    for (const Term& term : sum.terms)
      products_[term.operand].emplace_back(sum.target, term.matrix);
  }

  void add_mask(const MaskNode& mask) {
    constants_.insert(mask.target);
    masks_.add(MaskOp{storage_.of(mask.target), mask.mask});
  }

  void add_norm(const NormNode& norm) {
    for (const NormNode::PartValues& part : norm.parts) {
      sums_.insert(part.output);
      if (part.addend && !vectors_.contains(*part.addend)) added_to_[*part.addend] = part.output;
    }
  }

  Gradient& gradient(Value value) {
    while (added_to_.contains(value)) value = added_to_[value];
    if (!gradients_.contains(value)) {
      // A gradient that a weight gradient or a hoisted node reads must be kept for the whole time
      // block.
      const bool lasts = sums_.contains(value) || storage_.hoisted(value);
      gradients_[value].buffer =
          storage_.allocate(Area::kScratch, lasts ? Rows::kBlock : Rows::kStep, width(value));
    }
    return gradients_[value];
  }

  Contribution contribute(Value value) {
    const auto successor = successors_.find(value);
    if (successor != successors_.end() && !completed_.contains(successor->second)) {
      throw std::logic_error("a cell reads a state after computing its new value");
    }
    Gradient& target = gradient(value);
    return {target.buffer, std::exchange(target.written, true)};
  }

  // Finishes a value's gradient by adding what flows back through matrix products. Deferring that
  // until the gradient is needed merges all the gates into one deep GEMM, after a single barrier.
  Buffer complete(Value value) {
    if (products_.contains(value)) {
      const Contribution target = contribute(value);
      phases_.add_product(target.buffer, target.add ? std::optional(target.buffer) : std::nullopt,
                          gradient_terms(value));
    }
    if (!gradient(value).written) throw std::logic_error("a cell computes a value and drops it");
    completed_.insert(value);
    return gradient(value).buffer;
  }

  std::vector<std::pair<Buffer, int>> gradient_terms(Value operand) {
    std::vector<std::pair<Buffer, int>> terms;
    for (const auto& [target, matrix] : products_.at(operand)) {
      terms.emplace_back(gradient(target).buffer, matrix);
    }
    return terms;
  }

  // Starts an output's gradient from the caller's. Inside the recurrence, the backward half of a
  // Copy stage adds it in.
  void seed(const Link& output) {
    if (storage_.hoisted(output.value)) {
      program_.backward.outputs.push_back({contribute(output.value).buffer, output.port});
      return;
    }
    const Buffer given = storage_.allocate(Area::kScratch, Rows::kBlock, width(output.value));
    program_.backward.outputs.push_back({given, output.port});
    const StageNode copy{typeid(Copy), {output.value}, {}, output.value, Keep::kNothing};
    phases_.add(
        StageGradientOp{stage_op(copy, maths_, storage_), given, {contribute(output.value)}});
  }

  void lower_nodes(bool hoisted) {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      std::visit([&](const auto& typed) { lower_node(typed, hoisted); }, *node);
    }
  }

  void lower_node(const SumNode& sum, bool hoisted) {
    if (storage_.hoisted(sum.target) != hoisted) return;
    const Buffer rows = complete(sum.target);
    if (sum.bias) program_.backward.vectors.push_back({rows, vectors_.at(*sum.bias)});
  }

  void lower_node(const StageNode& stage, bool hoisted) {
    if (storage_.hoisted(stage.output) != hoisted) return;
    StageGradientOp op{stage_op(stage, maths_, storage_), complete(stage.output), {}};
    for (const Value input : stage.inputs) {
      op.d_inputs.push_back(constants_.contains(input) ? std::nullopt
                                                       : std::optional(contribute(input)));
    }
    phases_.add(op);
  }

  void lower_node(const NormNode& norm, bool hoisted) {
    if (storage_.hoisted(norm.scale) != hoisted) return;
    NormGradientOp op{norm_op(norm, storage_), {}, {}};
    auto& vectors = program_.backward.vectors;
    for (const NormNode::PartValues& part : norm.parts) {
      const Buffer rows = complete(part.output);
      op.d_outputs.push_back(rows);
      vectors.push_back({rows, vectors_.at(part.gain), storage_.of(part.normalised)});
      if (part.addend && vectors_.contains(*part.addend)) {
        vectors.push_back({rows, vectors_.at(*part.addend)});
      }
    }
    for (const NormNode::PartValues& part : norm.parts)
      op.d_inputs.push_back(contribute(part.input));
    phases_.add(op);
  }

  void lower_node(const MaskNode& /*mask*/, bool /*hoisted*/) {}

  void list_parameter_gradients() {
    auto& backward = program_.backward;
    for (const auto& [operand, uses] : products_) {
      backward.weights.push_back({storage_.of(operand), gradient_terms(operand)});
    }
    for (const auto& [value, vector] : vectors_) {
      if (gradients_.contains(value)) backward.vectors.push_back({gradient(value).buffer, vector});
    }
  }

  const Graph& graph_;
  MathsTypes maths_;
  Storage& storage_;
  Program& program_;
  std::map<Value, int> vectors_;
  std::map<Value, std::vector<std::pair<Value, int>>> products_;  // operand -> (target, matrix)
  std::map<Value, Gradient> gradients_;
  std::map<Value, Value> successors_;  // previous state -> next
  std::map<Value, Value> added_to_;    // a norm's addend -> its output, whose gradient it shares
  std::set<Value> sums_;
  std::set<Value> constants_;
  std::set<Value> completed_;
  PhaseBuilder masks_;
  PhaseBuilder phases_;
};

}  // namespace

void lower_backward(const Graph& graph, MathsTypes maths, Storage& storage, Program& program) {
  BackwardLowering(graph, maths, storage, program).run();
}

}  // namespace rnnfast
