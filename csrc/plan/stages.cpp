#include "plan/stages.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace rnnfast {
namespace {

// Returns the index of the item in the list, to which it is added if it is new.
template <class Item, class Key>
std::size_t index_in(std::vector<Item>& items, const Item& item, Key key) {
  const std::size_t index = std::ranges::find(items, key(item), key) - items.begin();
  if (index == items.size()) items.push_back(item);
  return index;
}

// Lists the stage's buffers and constants, and returns the register of each value that is one.
std::map<Value, std::size_t> list_stored(const Graph& graph, const Storage& storage,
                                         const Group& group, StageOp& stage) {
  std::map<Value, std::size_t> registers;
  std::vector<Value> constants;
  const auto add = [&](Value value) {
    if (graph.constants.contains(value)) constants.push_back(value);
    if (!storage.has_buffer(value)) return;
    registers[value] = index_in(stage.buffers, storage.of(value), std::identity());
  };
  for (const Node* node : group) {
    const auto& [target, opcode, operands] = std::get<PointwiseNode>(*node);
    std::ranges::for_each(operands, add);
    add(target);
  }
  const auto bits = [](double number) { return std::bit_cast<std::uint64_t>(number); };
  for (const Value value : constants) {
    registers[value] =
        stage.buffers.size() + index_in(stage.constants, graph.constants.at(value), bits);
  }
  return registers;
}

}  // namespace

StageOp compile_stage(const Graph& graph, const Storage& storage, const Group& group) {
  StageOp stage{graph.widths[std::get<PointwiseNode>(*group[0]).target]};
  std::map<Value, std::size_t> registers = list_stored(graph, storage, group, stage);
  const std::size_t first_temporary = stage.buffers.size() + stage.constants.size();
  std::map<Value, int> reads_left;
  for (const Node* node : group) {
    for (const Value operand : std::get<PointwiseNode>(*node).operands) ++reads_left[operand];
  }

  std::vector<std::size_t> free;
  for (const Node* node : group) {
    const auto& [target, opcode, operands] = std::get<PointwiseNode>(*node);
    StageInstruction instruction{opcode};
    for (std::size_t index = 0; index < operands.size(); ++index) {
      const std::size_t source = registers.at(operands[index]);
      instruction.operands.at(index) = source;
      if (--reads_left[operands[index]] == 0 && source >= first_temporary) free.push_back(source);
    }
    if (!registers.contains(target)) {
      if (free.empty()) free.push_back(first_temporary + stage.temporaries++);
      registers[target] = free.back();
      free.pop_back();
    }
    instruction.result = registers[target];
    stage.instructions.push_back(instruction);
  }
  return stage;
}

}  // namespace rnnfast
