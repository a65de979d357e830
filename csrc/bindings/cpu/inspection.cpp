// Shows Python a stack's graphs, for ONNX and for PyTorch's operators, and its programs, for
// `explain`.
#include "bindings/cpu/stack.h"

namespace rnnfast {
namespace {

py::tuple to_python(Range range) { return py::make_tuple(range.begin, range.end); }

py::tuple to_python(const Slice& slice) {
  return py::make_tuple(slice.parameter, slice.start, slice.rows, slice.columns, slice.row_stride(),
                        slice.column_stride());
}

// Each node is a tuple that starts with its kind.
py::tuple to_python(const Node& node, const Catalogue& catalogue) {
  py::list items;
  const auto of_sum = [&](const SumNode& sum) -> py::tuple {
    for (const Term& term : sum.terms) {
      items.append(py::make_tuple(term.operand, to_python(catalogue.matrices[term.matrix]),
                                  to_python(term.operand_columns), to_python(term.target_columns)));
    }
    return py::make_tuple("sum", sum.target, sum.addend, items);
  };
  const auto of_gather = [&](const GatherNode& gather) -> py::tuple {
    for (const auto& [source, from, from_step, to, to_step, count] : gather.runs) {
      items.append(py::make_tuple(source, from, from_step, to, to_step, count));
    }
    return py::make_tuple("gather", gather.target, items, gather.is_maximum);
  };
  const auto of_norm = [&](const NormNode& norm) -> py::tuple {
    for (const NormNode::PartValues& part : norm.parts) {
      items.append(py::make_tuple(part.input, part.gain, part.addend, part.output));
    }
    return py::make_tuple("norm", items, kNormEpsilon<double>);
  };
  const auto of_pointwise = [](const PointwiseNode& pointwise) -> py::tuple {
    return py::make_tuple("pointwise", pointwise.target, info(pointwise.opcode).name,
                          pointwise.operands);
  };
  const auto of_mask = [](const MaskNode& masked) -> py::tuple {
    const auto& [kind, rate, kept, stream, first_unit] = masked.mask;
    if (kind == Mask::Kind::kResets) return py::make_tuple("not_reset", masked.target);
    return py::make_tuple("mask", masked.target, kind == Mask::Kind::kPerStep, rate, kept, stream,
                          first_unit);
  };
  return std::visit(Match{of_sum, of_gather, of_norm, of_pointwise, of_mask}, node);
}

py::dict to_python(const Graph& graph, const Catalogue& catalogue) {
  py::list nodes;
  for (const Node& node : graph.nodes) nodes.append(to_python(node, catalogue));
  const auto links = [](const std::vector<Link>& list) {
    py::list items;
    for (const auto& [value, port] : list) {
      items.append(py::make_tuple(value, port.array, port.column));
    }
    return items;
  };
  py::list states;
  for (const auto& [previous, next, port] : graph.states) {
    states.append(py::make_tuple(previous, next, port.array, port.slot, port.column));
  }
  std::map<Value, py::list> vectors;
  for (const auto& [value, vector] : graph.vectors) {
    py::list slices;
    for (const Slice& slice : catalogue.vectors[vector]) slices.append(to_python(slice));
    vectors[value] = slices;
  }
  return py::dict(py::arg("widths") = graph.widths, py::arg("nodes") = nodes,
                  py::arg("inputs") = links(graph.inputs),
                  py::arg("outputs") = links(graph.outputs), py::arg("states") = states,
                  py::arg("vectors") = vectors, py::arg("constants") = graph.constants,
                  py::arg("reverse") = graph.reverse);
}

// Each op is (its kind, the columns that it writes, its details).
py::tuple to_python(const Op& op, const Catalogue& catalogue) {
  py::list details;
  const auto of_product = [&](const ProductOp& product) -> py::tuple {
    for (const Factor& factor : product.factors) {
      details.append(py::make_tuple(catalogue.matrices[factor.matrix].parameter, factor.depth));
    }
    return py::make_tuple("product", product.columns.size(), details);
  };
  const auto of_stage = [&](const StageOp& stage) -> py::tuple {
    for (const StageInstruction& one : stage.instructions) details.append(info(one.opcode).name);
    return py::make_tuple("pointwise", stage.width, details);
  };
  const auto of_norm = [&](const NormOp& norm) -> py::tuple {
    Index width = 0;
    for (const NormOp::PartBuffers& part : norm.parts) width += part.output.width;
    return py::make_tuple("layer norm", width, details);
  };
  const auto of_gather = [&](const GatherOp& gather) -> py::tuple {
    return py::make_tuple("gather", gather.target.width, details);
  };
  const auto of_mask = [&](const MaskOp& mask) -> py::tuple {
    return py::make_tuple("mask", mask.target.width, details);
  };
  return std::visit(Match{of_product, of_stage, of_norm, of_gather, of_mask}, op);
}

py::list to_python(const Phases& phases, const Catalogue& catalogue) {
  py::list items;
  for (const Phase& phase : phases) {
    py::list ops;
    for (const Op& op : phase.ops) ops.append(to_python(op, catalogue));
    items.append(ops);
  }
  return items;
}

}  // namespace

py::list declared_graphs(const Stack& stack, bool resets, bool cells, bool training) {
  py::list graphs;
  for (const Graph& graph :
       stack.graphs({.training = training, .resets = resets, .cells = cells})) {
    graphs.append(to_python(graph, stack.outline().catalogue));
  }
  return graphs;
}

py::list inference_programs(Stack& stack) {
  const Plan& plan = stack.plan({});
  py::list programs;
  for (const Program& pass : plan.passes) {
    programs.append(py::make_tuple(to_python(pass.forward.hoisted, plan.catalogue),
                                   to_python(pass.forward.step, plan.catalogue),
                                   pass.step_reads_across));
  }
  return programs;
}

}  // namespace rnnfast
