#include "plan/stack.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "base/checks.h"
#include "plan/lower.h"
#include "plan/precision.h"

namespace rnnfast {
namespace {

// Three inner arrays rotate as a layer's input, its output and its skip's output. Two more
// alternate to hold cell states.
constexpr int kFirstInnerCells = kFirstInnerArray + 3;

int array_after(int array) {
  return array == kInputArray || array + 1 == kFirstInnerCells ? kFirstInnerArray : array + 1;
}

class StackPlanner {
 public:
  StackPlanner(const DeclareStep& step, const Spec& spec, Mode mode)
      : step_(step), spec_(spec), mode_(mode) {
    validate(spec);
    plan_.widths[kInputArray] = spec.input_size;
  }

  const Plan& declare(Index lanes) {
    const Precision precision = plan_.catalogue.precision = precision_named(spec_.precision, lanes);
    require(precision != Precision::kInt8 || !mode_.record,
            "precision int8 has no gradients: train in float32 or bfloat16, then convert the "
            "model with rnnfast.with_precision");
    LayerWiring wiring{.input_width = spec_.input_size, .input_array = kInputArray};
    for (; wiring.layer < spec_.layers(); ++wiring.layer) add_layer(wiring);
    require_int8_widths(plan_.catalogue);
    return plan_;
  }

  Plan run(Index lanes, const Wanted& wanted) {
    const Precision precision = declare(lanes).catalogue.precision;
    const std::vector<Index> starts = vector_starts(plan_.catalogue, lanes);
    plan_.wanted = wanted;
    GradientFilter filter(plan_.catalogue, wanted, kInputArray);
    for (Graph& graph : graphs_) {
      const bool record = mode_.record && filter.admit(graph);
      plan_.passes.push_back(lower(std::move(graph), starts, lanes, record ? &filter : nullptr));
      narrow_products(plan_.passes.back(), precision, lanes);
    }
    mark_added_gradients();
    if (mode_.record)
      plan_.gradients = lay_out_gradients(plan_.catalogue, plan_.passes, wanted, lanes);
    return std::move(plan_);
  }

  std::vector<Graph> graphs(Index lanes) {
    declare(lanes);
    return std::move(graphs_);
  }

 private:
  // Adds the layer's passes, and points `wiring` at their output for the next layer.
  void add_layer(LayerWiring& wiring) {
    const bool is_top = wiring.layer + 1 == spec_.layers();
    const bool has_skip = wiring.layer > 0 && !spec_.skip.empty();
    const int result = is_top && !has_skip ? kOutputArray : array_after(wiring.input_array);
    wiring.lower_cells_array = kFirstInnerCells + wiring.layer % 2;

    Index width = 0;
    for (wiring.direction = 0; wiring.direction < spec_.directions(); ++wiring.direction) {
      Cell cell(plan_.catalogue, spec_, mode_, wiring);
      const Symbol output = step_(cell);
      cell.output(output, {result, width});
      width += output.width();
      note_states(cell);
      if (cell.reads_lower_cells()) {
        require_equal_widths(wiring.layer, spec_.cell);
        emit_cells(wiring.direction, wiring.lower_cells_array);
      }
      latest_[wiring.direction] = {graphs_.size(),
                                   cell.cells ? std::optional(cell.cells->value) : std::nullopt};
      values_ += std::ssize(cell.graph().widths);
      require(values_ <= kMaxValues, "the stack has too many operations");
      graphs_.push_back(cell.finish());
      if (is_top && mode_.cells) emit_cells(wiring.direction, kCellsArray);
    }
    widen(result, width);
    wiring.input_array = has_skip ? add_skip(wiring, result, width, is_top) : result;
    wiring.input_width = width;
    while (plan_.pipeline_starts.back() < std::ssize(graphs_)) {
      plan_.pipeline_starts.push_back(spec_.bidirectional ? plan_.pipeline_starts.back() + 1
                                                          : std::ssize(graphs_));
    }
  }

  int add_skip(const LayerWiring& wiring, int result, Index width, bool is_top) {
    require_equal_widths(wiring.layer, "skip");
    require(width == wiring.input_width, "skip needs layers whose outputs have equal widths");
    Builder skip(plan_.catalogue, "_l" + std::to_string(wiring.layer));
    const Symbol x = skip.input(width, {wiring.input_array});
    const Symbol fresh = skip.input(width, {result});
    const auto gate = [&](const std::string& name) {
      const Gate opened = skip.gate(width);
      skip.product("weight_" + name, {x}, {opened});
      if (spec_.bias) skip.add_bias("bias_" + name, {opened});
      return sigmoid(skip.sum(opened));
    };
    Symbol y;
    if (spec_.skip == "residual") {
      y = fresh + x;
    } else if (const Symbol transform = gate("transform"); spec_.skip_coupled) {
      y = blend(fresh, x, transform);
    } else {
      y = fresh * transform + x * gate("carry");
    }
    const int output = is_top ? kOutputArray : array_after(result);
    skip.output(y, {output});
    widen(output, width);
    graphs_.push_back(skip.finish());
    return output;
  }

  // Makes the direction's latest pass write its c to `array`.
  void emit_cells(int direction, int array) {
    const auto& [pass, cells] = latest_[direction];
    if (!cells) throw std::invalid_argument(spec_.cell + " has no cell state to return");
    const Index width = graphs_[pass].widths[*cells];
    graphs_[pass].outputs.push_back({*cells, {array, direction * width}});
    widen(array, width * spec_.directions());
  }

  void note_states(const Cell& cell) {
    if (!spec_.state_per_layer && cell.layer() > 0) {
      require_equal_widths(cell.layer(), "one state array");
    }
    const std::vector<Index>& widths = cell.state_widths();
    const std::size_t per_part = spec_.state_per_layer ? spec_.layers() : 1;
    if (graphs_.empty()) plan_.states.resize(widths.size() * per_part);
    require(plan_.states.size() == widths.size() * per_part,
            "every layer must have the same states");
    for (std::size_t part = 0; part < widths.size(); ++part) {
      StateShape& shape =
          plan_.states[part * per_part + (spec_.state_per_layer ? cell.layer() : 0)];
      require(shape.slots == 0 || shape.width == widths[part],
              "layers that share a state array must have states of equal widths");
      shape = {shape.slots + 1, widths[part]};
    }
  }

  void require_equal_widths(int layer, const std::string& feature) const {
    const Index below = spec_.hidden_sizes[layer - 1];
    const Index above = spec_.hidden_sizes[layer];
    require(below == above, feature + " needs layers of equal width, but hidden_size has " +
                                std::to_string(below) + " and " + std::to_string(above));
  }

  void widen(int array, Index width) { plan_.widths[array] = std::max(plan_.widths[array], width); }

  // When several passes read one sequence, the first to run in BPTT overwrites its gradient and the
  // others add to it. That is safe because the first covers every column. Cell arrays are always
  // overwritten, as each direction has its own columns.
  void mark_added_gradients() {
    std::set<int> written;
    for (auto pass = plan_.passes.rbegin(); pass != plan_.passes.rend(); ++pass) {
      for (const Transfer& output : pass->backward.outputs) written.erase(output.port.array);
      for (Transfer& input : pass->backward.inputs) {
        input.add = input.port.array < kFirstInnerCells && !written.insert(input.port.array).second;
      }
    }
  }

  const DeclareStep& step_;
  const Spec& spec_;
  Mode mode_;
  Index values_ = 0;
  Plan plan_;
  std::vector<Graph> graphs_;
  // For each direction, this holds the index of its latest graph and that graph's new c.
  std::array<std::pair<std::size_t, std::optional<Value>>, 2> latest_;
};

}  // namespace

Plan outline_stack(const DeclareStep& step, const Spec& spec, Index lanes) {
  return StackPlanner(step, spec, {}).declare(lanes);
}

Plan plan_stack(const DeclareStep& step, const Spec& spec, Mode mode, Index lanes,
                const Wanted& wanted) {
  return StackPlanner(step, spec, mode).run(lanes, wanted);
}

std::vector<Graph> declare_stack(const DeclareStep& step, const Spec& spec, Mode mode,
                                 Index lanes) {
  return StackPlanner(step, spec, mode).graphs(lanes);
}

}  // namespace rnnfast
