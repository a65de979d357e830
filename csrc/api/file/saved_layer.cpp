#include "api/file/saved_layer.h"

#include <numeric>

#include "api/file/saved_graphs.h"
#include "cells/registry.h"
#include "graph/normalise.h"

namespace rnnfast {
namespace {

constexpr std::array<std::string_view, 6> kBuiltIn{"RNN",         "GRU",          "LSTM",
                                                   "HighwayLSTM", "ResidualLSTM", "RHN"};

Index width_in(const Json& value) {
  const Index width = integer(value);
  require_in_range("a width is", width, 1, kMaxWidth);
  return width;
}

// Sets a field if the config has its key.
template <class Field>
void read(const Json& config, const char* key, Field& field) {
  if (!has(config, key)) return;
  if constexpr (std::is_same_v<Field, int> || std::is_same_v<Field, Index>) {
    require_in_range((std::string(key) + " is").c_str(), integer(config[key]), 0, kMaxWidth);
  }
  config[key].get_to(field);
}

// The rates of dropout are left out, as they do nothing in inference.
void read_cell_options(const Json& config, Spec& spec) {
  read(config, "layer_norm", spec.layer_norm);
  read(config, "bias", spec.bias);
  read(config, "nonlinearity", spec.nonlinearity);
  read(config, "order", spec.order);
  read(config, "reset_after", spec.reset_after);
  read(config, "proj_size", spec.proj_size);
  read(config, "peephole", spec.peephole);
  read(config, "depth", spec.depth);
  read(config, "coupled", spec.coupled);
}

Spec recurrent_spec(const Json& config) {
  Spec spec;
  if (const Json& inputs = config.at("input_size"); inputs.is_array()) {
    for (const Json& part : inputs) spec.input_size += width_in(part);
  } else {
    spec.input_size = width_in(inputs);
  }
  const Index layers = integer(config.at("num_layers"));
  require_in_range("num_layers is", layers, 1, kMaxDepth);
  const Json& widths = config.at("hidden_size");
  spec.state_per_layer = widths.is_array();
  for (Index layer = 0; layer < layers; ++layer) {
    spec.hidden_sizes.push_back(width_in(widths.is_array() ? item_at(widths, layer) : widths));
  }
  const Json& zoneout = config.at("zoneout");
  for (int part = 0; part < 2; ++part) {
    spec.zoneout.at(part) = (zoneout.is_array() ? item_at(zoneout, part) : zoneout).get<double>();
  }
  read(config, "bidirectional", spec.bidirectional);
  read(config, "skip", spec.skip);
  read(config, "skip_coupled", spec.skip_coupled);
  return spec;
}

// The step of rnnfast.ops.embedding: a one-hot row times the table, which is NaN for a wrong id.
Symbol declare_embedding(Cell& cell, Index count) {
  Graph& graph = cell.graph();
  const Index width = cell.hidden();
  const Symbol ids = cell.vector({{cell.new_parameter({"ids", {count}}), 0, 1, count, 0}});
  const Symbol spread = gather(graph, count, {{cell.x().value, 0, 0, 0, 1, count}});
  const Symbol one_hot = pointwise(Opcode::kEqual, {spread, ids});
  const int table = cell.new_parameter({"weight", {count, width}});
  const Term term{
      one_hot.value, cell.matrix({table, 0, width, count, width, true}), {0, count}, {0, width}};
  const Symbol row = new_value(graph, width);
  graph.nodes.emplace_back(SumNode{row.value, std::nullopt, {term}});
  const Symbol found = gather(graph, 1, {{one_hot.value, 0, 1, 0, 0, count}});
  return pointwise(Opcode::kDivide,
                   {row, gather(graph, width, {{found.value, 0, 0, 0, 1, width}})});
}

template <class T>
class LayerLoader {
 public:
  explicit LayerLoader(TensorFile& file) : file_(file), config_(file.header().at("config")) {}

  std::shared_ptr<const PackedModel<T>> load(const std::string& kind) {
    describe(kind);
    // The outline is quick at any width, so the tensors are checked before the planner runs.
    const Catalogue catalogue = outline_stack(step_, spec_, kPanel<T>).catalogue;
    for (int layer = 0; layer < std::ssize(definitions_); ++layer) {
      for (int direction = 0; direction < spec_.directions(); ++direction) {
        read_graph_arrays(file_, layer, suffix(layer, direction), definitions_[layer], arrays_);
      }
    }
    std::vector<const T*> parameters;
    for (const auto& [name, shape] : catalogue.parameters) {
      if (!arrays_.contains(name)) arrays_[name] = file_.weights<T>(name, shape);
      parameters.push_back(arrays_[name].data());
    }
    file_.require_all_read();
    require_modest_packing(catalogue);
    auto model = std::make_shared<PackedModel<T>>(plan_stack(step_, spec_, {}, kPanel<T>),
                                                  std::move(parameters), 1);
    if (!definitions_.empty()) write_start(model->start.data());
    return model;
  }

 private:
  static std::string suffix(int layer, int direction) {
    return "_l" + std::to_string(layer) + (direction == 1 ? "_reverse" : "");
  }

  void describe(const std::string& kind) {
    if (kind == "Embedding") {
      describe_embedding();
      return;
    }
    spec_ = kind == "Linear" ? Spec{.input_size = width_in(config_.at("in_features")),
                                    .hidden_sizes = {width_in(config_.at("out_features"))}}
                             : recurrent_spec(config_);
    read(config_, "precision", spec_.precision);
    if (has(config_, "graphs")) {
      spec_.cell = "this cell";
      definitions_ = saved_definitions(file_.header());
      step_ = defined_cell(definitions_);
    } else {
      spec_.cell = kind;
      read_cell_options(config_, spec_);
      step_ = built_in_cell(kind);
    }
  }

  // As in Python, the precision affects only how the table is stored.
  void describe_embedding() {
    const Index count = width_in(config_.at("num_embeddings"));
    const Index width = width_in(config_.at("embedding_dim"));
    // A linear layer's parameters have no suffix.
    spec_ = {.cell = "Linear", .input_size = 1, .hidden_sizes = {width}};
    step_ = [count](Cell& cell) { return declare_embedding(cell, count); };
    arrays_["weight"] = file_.weights<T>("weight", {count, width});
    std::vector<T>& ids = arrays_["ids"] = std::vector<T>(count);
    std::iota(ids.begin(), ids.end(), T{0});
  }

  // Each slice of a parameter is packed by itself, so a graph could multiply its file's size.
  void require_modest_packing(const Catalogue& catalogue) const {
    Index stored = 0;
    for (const auto& [name, values] : arrays_) stored += std::ssize(values);
    Index packed = 0;
    for (const Slice& slice : catalogue.matrices) {
      packed += round_up(slice.rows, kPanel<T>) * slice.columns;
      require(packed <= elements_allowed(stored), "its products are too large for its weights");
    }
  }

  void write_start(T* to) const {
    for (std::size_t part = 0; part < definitions_[0].states.size(); ++part) {
      for (int pass = 0; pass < spec_.layers() * spec_.directions(); ++pass) {
        const int layer = pass / spec_.directions();
        const Definition& definition = definitions_[layer];
        const DefinitionNode& start = definition.nodes[definition.states[part].first];
        if (start.op == "number") {
          to = std::fill_n(to, start.width, static_cast<T>(start.number));
          continue;
        }
        const std::string& name = definition.arrays[start.attributes[0]].name;
        const std::vector<T>& values = arrays_.at(name + suffix(layer, pass % spec_.directions()));
        to = std::copy_n(values.data() + start.attributes[1], start.width, to);
      }
    }
  }

  TensorFile& file_;
  const Json& config_;
  Spec spec_;
  DeclareStep step_;
  std::vector<Definition> definitions_;  // empty for a built-in cell
  NamedArrays<T> arrays_;
};

}  // namespace

AnyModel load_layer(TensorFile& file) {
  const Json& header = file.header();
  const std::string& kind = text(header.at("kind"));
  const bool is_layer = kind == "Linear" || kind == "Embedding" ||
                        std::ranges::count(kBuiltIn, kind) > 0 ||
                        (has(header, "config") && has(header["config"], "graphs"));
  if (!is_layer) {
    throw UnsuitableFile("has the kind " + kind +
                         ", but this library runs only layers: read it with rnnfast.load, and save "
                         "its layer, or the whole of its step as a rnnfast.scan");
  }
  const std::string& dtype = text(header.at("config").at("dtype"));
  require(dtype == "float32" || dtype == "float64", "its dtype is unknown");
  if (dtype == "float64") return LayerLoader<double>(file).load(kind);
  return LayerLoader<float>(file).load(kind);
}

}  // namespace rnnfast
