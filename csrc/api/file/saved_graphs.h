// Reads the graphs of a cell that a user wrote.
// python/rnnfast/_graph/graph.py describes their format.
#pragma once

#include "api/file/tensor_file.h"
#include "graph/definition.h"

namespace rnnfast {

// Named weights, each of them contiguous.
template <class T>
using NamedArrays = std::map<std::string, std::vector<T>>;

// A small file must not ask for much memory, so what is made from its weights is limited to this
// many elements.
constexpr Index elements_allowed(Index stored) { return (Index{1} << 26) + 64 * stored; }

// Returns each layer's step, which has not been validated. Node k of `weights` is the array "@k".
std::vector<Definition> saved_definitions(const Json& header);

// Adds the arrays that one direction of one layer reads, with the suffix that the catalogue gives
// them, such as "_l0_reverse".
template <class T>
void read_graph_arrays(TensorFile& file, int layer, const std::string& suffix,
                       const Definition& definition, NamedArrays<T>& arrays);

}  // namespace rnnfast
