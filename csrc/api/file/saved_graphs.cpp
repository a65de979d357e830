#include "api/file/saved_graphs.h"

#include <limits>
#include <numeric>
#include <set>

namespace rnnfast {
namespace {

constexpr Index kGraphVersion = 1;
// A node is the list of these fields.
enum Field : std::uint8_t { kOp, kShape, kOperands, kAttributes, kText };

const Json& layers_of(const Json& header) { return header.at("config").at("graphs").at("layers"); }

std::string array_name(Index node) { return std::to_string(node).insert(0, 1, '@'); }

// The text is Python's repr of a float, which is JSON unless the number is not finite.
double number_in(const std::string& digits) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (digits == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (digits == "inf" || digits == "-inf") return digits == "inf" ? kInfinity : -kInfinity;
  return Json::parse(digits).get<double>();
}

// `step` has the rows, the states and the output.
Definition definition_of(const Json& weights, const Json& step) {
  Definition definition{.output = integer(step.at("output"))};
  std::map<Index, Index> positions;  // from a node of `weights` to its array
  for (const Json& fields : items(step.at("rows"))) {
    DefinitionNode node{text(item_at(fields, kOp)), integer(item_at(item_at(fields, kShape), 0)),
                        integers(item_at(fields, kOperands)),
                        integers(item_at(fields, kAttributes))};
    if (node.op == "number") node.number = number_in(text(item_at(fields, kText)));
    if ((node.op == "vector" || node.op == "product") && !node.attributes.empty()) {
      Index& array = node.attributes[0];
      const auto [entry, is_new] = positions.try_emplace(array, std::ssize(definition.arrays));
      if (is_new) {
        definition.arrays.push_back(
            {array_name(array), integers(item_at(item_at(weights, array), kShape))});
      }
      array = entry->second;
    }
    definition.nodes.push_back(std::move(node));
  }
  for (const Json& state : items(step.at("states"))) {
    definition.states.emplace_back(integer(item_at(state, 0)), integer(item_at(state, 1)));
  }
  return definition;
}

// Copies a view, whose attributes are its start and its strides. The shape's size is known to be
// valid.
template <class T>
std::vector<T> viewed(const std::vector<T>& source, const std::vector<Index>& shape,
                      const std::vector<Index>& attributes, Index size) {
  const Index limit = std::ssize(source);
  require(attributes.size() == shape.size() + 1, "a view has the wrong number of strides");
  for (const Index attribute : attributes) {
    require_in_range("a view's start or stride is", attribute, -limit, limit);
  }
  std::vector<T> values(size);
  std::vector<Index> counters(shape.size());
  Index position = attributes[0];
  for (T& value : values) {
    require(position >= 0 && position < limit, "a view reads outside its array");
    value = source[position];
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++counters[axis] < shape[axis]) {
        position += attributes[axis + 1];
        break;
      }
      position -= attributes[axis + 1] * (shape[axis] - 1);
      counters[axis] = 0;
    }
  }
  return values;
}

// NumPy's functions round differently from any that this library could call, so a file stores
// their results.
template <class T>
std::vector<T> stored_result(TensorFile& file, const Parameter& array, const std::string& suffix) {
  if (!file.has_checksums() || !file.contains(array.name + suffix)) {
    throw UnsuitableFile(
        "lacks the arrays that its step computes from its weights, or was edited after they were "
        "computed: read it with rnnfast.load, and save it again");
  }
  return file.weights<T>(array.name + suffix, array.shape);
}

}  // namespace

std::vector<Definition> saved_definitions(const Json& header) {
  std::vector<Definition> definitions;
  for (const Json& graph : items(layers_of(header))) {
    if (integer(graph.at("version")) != kGraphVersion) {
      throw UnsuitableFile("has a graph of another version: upgrade rnnfast");
    }
    // Dropout does nothing in inference, but its nodes can change the order of a sum.
    const Json& step =
        has(header, "steps") ? item_at(header["steps"], std::ssize(definitions)) : graph;
    definitions.push_back(definition_of(graph.at("weights"), step));
  }
  return definitions;
}

template <class T>
void read_graph_arrays(TensorFile& file, int layer, const std::string& suffix,
                       const Definition& definition, NamedArrays<T>& arrays) {
  const Json& nodes = item_at(layers_of(file.header()), layer).at("weights");
  const std::string own_suffix = text(file.header().at("kind")) == "Scan" ? "" : suffix;
  std::map<Index, std::vector<T>> parameters;
  std::set<std::string> names;
  Index stored = 0;
  for (Index index = 0; index < std::ssize(items(nodes)); ++index) {
    if (text(item_at(nodes[index], kOp)) != "parameter") continue;
    const std::string name = text(item_at(nodes[index], kText)) + own_suffix;
    require(names.insert(name).second, "two parameters have one name");
    parameters[index] = file.weights<T>(name, integers(item_at(nodes[index], kShape)));
    stored += std::ssize(parameters[index]);
  }

  Index copied = 0;
  for (const Parameter& array : definition.arrays) {
    const Index index = std::stoll(array.name.substr(1));
    const Json& node = nodes[index];
    const auto source = text(item_at(node, kOp)) == "view"
                            ? parameters.find(integer(item_at(item_at(node, kOperands), 0)))
                            : parameters.end();
    if (source != parameters.end()) {
      const Index size =
          std::reduce(array.shape.begin(), array.shape.end(), Index{1}, std::multiplies());
      require((copied += size) <= elements_allowed(stored), "its views are too large");
      arrays[array.name + suffix] =
          viewed(source->second, array.shape, integers(item_at(node, kAttributes)), size);
    } else if (!parameters.contains(index)) {
      arrays[array.name + suffix] = stored_result<T>(file, array, suffix);
    }
  }
  for (auto& [index, values] : parameters) {
    arrays[array_name(index) + suffix] = std::move(values);
  }
}

template void read_graph_arrays(TensorFile&, int, const std::string&, const Definition&,
                                NamedArrays<float>&);
template void read_graph_arrays(TensorFile&, int, const std::string&, const Definition&,
                                NamedArrays<double>&);

}  // namespace rnnfast
