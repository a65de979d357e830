#include "bindings/call.h"

#include "cells/registry.h"
#include "graph/normalise.h"

namespace rnnfast {
namespace {

Spec read_spec(const py::dict& fields) {
  Spec spec;
  const auto read = [&]<class Field>(const char* name, Field& field) {
    try {
      if (fields.contains(name)) field = fields[name].template cast<Field>();
    } catch (const py::cast_error&) {
      throw py::type_error(std::string(name) + " has the wrong type");
    }
  };
  read("cell", spec.cell);
  read("input_size", spec.input_size);
  read("hidden_sizes", spec.hidden_sizes);
  read("state_per_layer", spec.state_per_layer);
  read("bias", spec.bias);
  read("bidirectional", spec.bidirectional);
  read("layer_norm", spec.layer_norm);
  read("skip", spec.skip);
  read("skip_coupled", spec.skip_coupled);
  read("dropout", spec.dropout);
  read("input_dropout", spec.input_dropout);
  read("recurrent_dropout", spec.recurrent_dropout);
  read("zoneout", spec.zoneout);
  read("precision", spec.precision);
  read("nonlinearity", spec.nonlinearity);
  read("order", spec.order);
  read("reset_after", spec.reset_after);
  read("proj_size", spec.proj_size);
  read("peephole", spec.peephole);
  read("highway_dropout", spec.highway_dropout);
  read("depth", spec.depth);
  read("coupled", spec.coupled);
  return spec;
}

std::vector<Definition> read_definitions(py::handle steps) {
  using Indices = std::vector<Index>;
  using Step = std::tuple<std::vector<std::pair<std::string, Indices>>,
                          std::vector<std::tuple<std::string, Index, Indices, Indices, double>>,
                          std::vector<std::pair<Index, Index>>, Index>;
  std::vector<Definition> definitions;
  try {
    for (const auto& [arrays, nodes, states, output] : steps.cast<std::vector<Step>>()) {
      Definition& definition = definitions.emplace_back(Definition{{}, {}, states, output});
      for (const auto& [name, shape] : arrays) definition.arrays.push_back({name, shape});
      for (const auto& [op, width, operands, attributes, number] : nodes) {
        definition.nodes.push_back({op, width, operands, attributes, number});
      }
    }
  } catch (const py::cast_error&) {
    throw py::type_error("a step's graph holds a value of the wrong type or size");
  }
  return definitions;
}

}  // namespace

Stack::Stack(const py::dict& fields, bool batch_first, Index element_bytes)
    : batch_first(batch_first),
      element_bytes(element_bytes),
      spec_(read_spec(fields)),
      step_(fields.contains("steps") ? defined_cell(read_definitions(fields["steps"]))
                                     : built_in_cell(spec_.cell)) {
  if (element_bytes != sizeof(float) && element_bytes != sizeof(double)) {
    throw py::value_error("dtype must be float32 or float64");
  }
  outline_ = outline_stack(step_, spec_, kLineBytes / element_bytes);
}

const Plan& Stack::plan(Mode mode, const py::object& wanted) {
  Wanted read;
  if (!wanted.is_none()) {
    const auto flags = wanted.cast<std::vector<bool>>();
    if (flags.size() < 2) throw py::value_error("`wanted` needs flags for x and the state");
    read = {flags[0], flags[1], {flags.begin() + 2, flags.end()}};
  }
  auto& slot = plans_[{{mode.record, mode.training, mode.resets, mode.cells}, read}];
  if (!slot) {
    slot = std::make_unique<Plan>(plan_stack(step_, spec_, mode, kLineBytes / element_bytes, read));
  }
  return *slot;
}

std::vector<Graph> Stack::graphs(Mode mode) const {
  return declare_stack(step_, spec_, mode, kLineBytes / element_bytes);
}

Call::Call(const Stack& stack, const Shape& x, const py::object& lengths, const py::object& resets,
           std::uint64_t seed, Index first_step) {
  if (x.size() != 3) throw py::value_error("x must have three axes");
  if (first_step < 0 || first_step >> 62 != 0) throw py::value_error("first_step is out of range");
  batch_first = stack.batch_first;
  steps = x[batch_first ? 1 : 0];
  rows = x[batch_first ? 0 : 1];
  batch = {.steps = steps, .rows = rows, .seed = seed, .first_step = first_step};
  if (!lengths.is_none()) keep_lengths(as_array<Index>(lengths, "lengths", {batch.rows}));
  if (!resets.is_none()) {
    const auto given = as_array<bool>(resets, "resets", {x[0], x[1]});
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(given.data());
    resets_.assign(bytes, bytes + given.size());
    batch.resets = view<const std::uint8_t>(resets_.data(), 1);
  }
}

void Call::keep_lengths(const Array<Index>& lengths) {
  lengths_.assign(lengths.data(), lengths.data() + lengths.size());
  for (Index row = 0; row < batch.rows; ++row) {
    if (lengths_[row] < 0 || lengths_[row] > batch.steps) {
      refuse_out_of_range("lengths[" + std::to_string(row) + "] is", lengths_[row], 0, batch.steps,
                          ", the number of steps in x");
    }
  }
  batch.lengths = lengths_;
}

}  // namespace rnnfast
