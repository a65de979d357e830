#include "plan/backward.h"

#include <set>
#include <utility>

#include "graph/derivatives.h"

namespace rnnfast {
namespace {

class Differentiator {
 public:
  explicit Differentiator(Dataflow& flow) : flow_(flow), graph_(flow.graph) {
    for (const Link& input : graph_.inputs) varies_.insert(input.value);
    for (const State& state : graph_.states) varies_.insert(state.previous);
    for (const auto& [value, vector] : graph_.vectors) varies_.insert(value);
    for (const Section section : {kHoisted, kStep}) {
      for (const Node& node : flow.sections[section]) note_variation(node);
    }
  }

  void run() {
    for (const auto& [previous, next, port] : graph_.states) {
      const Symbol carried = new_value(graph_, graph_.widths[next]);
      flow_.carries.push_back({carried.value, carried.value, port});
      contribute(next, carried);
    }
    // A layer without state has no backward step, so its sums are hoisted.
    for (const auto& [value, port] : graph_.outputs) {
      const Symbol given = new_value(graph_, graph_.widths[value]);
      flow_.d_outputs.push_back({given.value, port});
      contribute(value, given);
    }
    if (!graph_.states.empty()) {
      visit_in_reverse(kStep);
      for (std::size_t index = 0; index < graph_.states.size(); ++index) {
        flow_.carries[index].next = gradient_or_zero(graph_.states[index].previous).value;
      }
      flow_.end_section(kBackwardStep);
    }
    visit_in_reverse(kHoisted);
    for (const auto& [value, port] : graph_.inputs) {
      flow_.d_inputs.push_back({gradient_or_zero(value).value, port});
    }
    flow_.end_section(kBackwardHoisted);
  }

 private:
  // What has flowed back to a value so far. Products and gathers are deferred until the gradient is
  // needed, which merges all the gates into one deep GEMM, after a single barrier.
  struct Contributions {
    std::optional<Symbol> sum;
    std::vector<Term> terms;
    std::vector<Run> runs;
  };

  void note_variation(const Node& node) {
    bool varies = std::holds_alternative<SumNode>(node);
    for_each_input(node, [&](Value value, Reads /*reads*/) { varies |= varies_.contains(value); });
    if (!varies) return;
    for (const Value value : outputs_of(node)) varies_.insert(value);
  }

  void contribute(Value value, Symbol gradient) {
    if (!varies_.contains(value)) return;
    if (const auto vector = graph_.vectors.find(value); vector != graph_.vectors.end()) {
      flow_.vector_uses.push_back({vector->second, gradient.value, std::nullopt});
      return;
    }
    std::optional<Symbol>& sum = contributions_[value].sum;
    sum = sum ? add(*sum, gradient) : gradient;
  }

  // Returns a + b, as one subtraction if b has just been negated.
  Symbol add(Symbol a, Symbol b) {
    const auto* last =
        graph_.nodes.empty() ? nullptr : std::get_if<PointwiseNode>(&graph_.nodes.back());
    if (last != nullptr && last->target == b.value && last->opcode == Opcode::kNegate) {
      return a - flow_.symbol(last->operands[0]);
    }
    return a + b;
  }

  // Every node that reads the value must have been visited.
  std::optional<Symbol> gradient(Value value) {
    auto [sum, terms, runs] = std::exchange(contributions_[value], {});
    const Index width = graph_.widths[value];
    if (!runs.empty()) {
      const Symbol gathered = gather(graph_, width, std::move(runs));
      sum = sum ? *sum + gathered : gathered;
    }
    if (terms.empty()) return sum;
    const Symbol total = new_value(graph_, width);
    graph_.nodes.emplace_back(
        SumNode{total.value, sum ? std::optional(sum->value) : std::nullopt, std::move(terms)});
    return total;
  }

  Symbol gradient_or_zero(Value value) {
    const std::optional<Symbol> found = gradient(value);
    return found ? *found : copy_of(flow_.symbol(value).filled(0));
  }

  void visit_in_reverse(Section section) {
    const auto visitor = Match{[&](const NormNode& norm) { visit(norm); }, [](const MaskNode&) {},
                               [&](const auto& node) {
                                 if (const auto d = gradient(node.target)) visit(node, *d);
                               }};
    const std::vector<Node>& nodes = flow_.sections[section];
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) std::visit(visitor, *node);
  }

  void visit(const SumNode& sum, Symbol d) {
    if (sum.addend) contribute(*sum.addend, d);
    for (const Term& term : sum.terms) {
      flow_.matrix_uses.push_back({term, d.value});
      contributions_[term.operand].terms.push_back(
          {d.value, term.matrix, term.target_columns, term.operand_columns});
    }
  }

  void visit(const PointwiseNode& node, Symbol d) {
    const std::vector<std::optional<Symbol>> gradients = operand_gradients(node, d);
    // The last gradient goes first, while `add` can still see whether it is a negation.
    for (std::size_t index = gradients.size(); index-- > 0;) {
      if (const auto& found = gradients[index]) contribute(node.operands[index], *found);
    }
  }

  void visit(const GatherNode& node, Symbol d) {
    if (node.is_maximum) {
      visit_maximum(node, d);
      return;
    }
    for (const Run& run : node.runs) {
      contributions_[run.source].runs.push_back(run.reversed(d.value));
    }
  }

  // The columns that equal their maximum share its gradient equally.
  void visit_maximum(const GatherNode& node, Symbol d) {
    const Symbol source = flow_.symbol(node.runs[0].source);
    const auto broadcast = [&](Value reduced) {
      std::vector<Run> runs;
      runs.reserve(node.runs.size());
      for (const Run& run : node.runs) runs.push_back(run.reversed(reduced));
      return gather(graph_, source.width(), std::move(runs));
    };
    const Symbol is_largest = pointwise(Opcode::kEqual, {source, broadcast(node.target)});
    std::vector<Run> runs = node.runs;
    for (Run& run : runs) run.source = is_largest.value;
    const Symbol share = d / gather(graph_, d.width(), std::move(runs));
    contribute(source.value, is_largest * broadcast(share.value));
  }

  void visit(const NormNode& norm) {
    NormNode reversed{{}, norm.scale, true};
    for (const auto& [input, normalised, gain, addend, output] : norm.parts) {
      const Symbol d = gradient_or_zero(output);
      flow_.vector_uses.push_back({graph_.vectors.at(gain), d.value, normalised});
      if (addend) contribute(*addend, d);
      reversed.parts.push_back(
          {new_value(graph_, d.width()).value, normalised, gain, std::nullopt, d.value});
    }
    graph_.nodes.emplace_back(reversed);
    for (std::size_t index = 0; index < norm.parts.size(); ++index) {
      contribute(norm.parts[index].input, flow_.symbol(reversed.parts[index].input));
    }
  }

  Dataflow& flow_;
  Graph& graph_;
  std::set<Value> varies_;  // the values that depend on an input, a state or a parameter
  std::map<Value, Contributions> contributions_;
};

}  // namespace

void differentiate(Dataflow& flow) { Differentiator(flow).run(); }

}  // namespace rnnfast
