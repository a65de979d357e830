// The step of a cell that a user wrote, as the tracer records it and as model files store it. It is
// untrusted until `validate` has passed it. python/rnnfast/_graph/graph.py describes the format.
#pragma once

#include "graph/graph.h"

namespace rnnfast {

// One operation on rows. Its operands are the indices of earlier nodes.
//
//   op                  operands   attributes
//   input
//   state                          the state's index
//   number                         none; its value is `number`
//   vector                         array, start
//   product             1          array, start, stride, transposed (as in Slice)
//   gather              any        for each run: operand, from, from_step, to, to_step, count
//   row_maximum         1          none; the operand is cut into `width` equal groups
//   input_dropout       1
//   recurrent_dropout   1
//   a name in kOpcodes  as there
struct DefinitionNode {
  std::string op;
  Index width = 0;
  std::vector<Index> operands;
  std::vector<Index> attributes;
  double number = 0;
};

struct Definition {
  // The weights that nodes read: parameters, and arrays that are computed from them.
  std::vector<Parameter> arrays;
  std::vector<DefinitionNode> nodes;
  // For each state, the number or vector that it starts from, and the node of its next value.
  std::vector<std::pair<Index, Index>> states;
  Index output = 0;
};

// Returns nothing unless the name is that of a pointwise operation that a cell may use.
std::optional<Opcode> opcode_named(std::string_view name);

// These decode the attributes of a node. A run's source is the index of a node.
Slice slice_of(const Definition& definition, const DefinitionNode& node);
std::vector<Run> runs_of(const DefinitionNode& node);

// Throws std::invalid_argument unless every node is well formed and reads within bounds, and the
// whole is within the limits that keep planning quick.
void validate(const Definition& definition);

}  // namespace rnnfast
