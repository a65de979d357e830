#include "plan/storage.h"

#include <algorithm>
#include <numeric>

namespace rnnfast {
namespace {

// Where a value is written and read.
struct Lifetime {
  bool exists = false;  // false for a uniform value, and for one whose node was dropped
  Section section = kHoisted;
  const Group* writer = nullptr;  // null for a value that the time loop fills
  const Group* reader = nullptr;  // the last group that reads it
  const Node* last_read = nullptr;
  bool outlives_reader = false;  // it has another reading group, or is a root, or is read across
  bool needs_block = false;
  bool is_saved = false;
  bool is_state = false;

  [[nodiscard]] bool is_temporary() const {
    return writer != nullptr && writer == reader && !outlives_reader;
  }
};

template <class Body>
void for_each_group(const Order& order, const Body& body) {
  for (int section = 0; section < kSections; ++section) {
    for (const PhaseGroups& phase : order[section]) {
      for (const Group& group : phase) body(static_cast<Section>(section), group);
    }
  }
}

void note_read(Lifetime& life, Section section, const Group& group, const Node* node, Reads reads) {
  life.outlives_reader |=
      reads == Reads::kAcross || (life.reader != nullptr && life.reader != &group);
  life.reader = &group;
  life.last_read = node;
  life.is_saved |= life.section <= kStep && section > kStep;
  // No barrier separates backward steps, so the next one must not overwrite what another thread may
  // still be reading.
  life.needs_block |=
      life.section != section || (reads == Reads::kAcross && section == kBackwardStep);
}

std::vector<Lifetime> find_lifetimes(const Dataflow& flow, const Order& order) {
  std::vector<Lifetime> lives(flow.graph.widths.size());
  const auto begin = [&](Value value, Section section, const Group* writer) {
    const bool in_step = section == kStep || section == kBackwardStep;
    lives[value] = {.exists = true, .section = section, .writer = writer, .needs_block = !in_step};
  };
  for (const Link& input : flow.graph.inputs) begin(input.value, kHoisted, nullptr);
  for (const State& state : flow.graph.states) begin(state.previous, kStep, nullptr);
  for (const Link& d_output : flow.d_outputs) begin(d_output.value, kRedrawnMasks, nullptr);
  for (const State& carry : flow.carries) begin(carry.previous, kBackwardStep, nullptr);
  for_each_group(order, [&](Section section, const Group& group) {
    for (const Node* node : group) {
      for_each_input(*node, [&](Value value, Reads reads) {
        note_read(lives[value], section, group, node, reads);
      });
      for (const Value value : outputs_of(*node)) begin(value, section, &group);
    }
  });
  for_each_root(
      flow, [&](Value value) { lives[value].outlives_reader = lives[value].needs_block = true; });
  for_each_backward_root(
      flow, [&](Value value) { lives[value].is_saved = lives[value].section <= kStep; });
  for (const auto* states : {&flow.graph.states, &flow.carries}) {
    for (const State& state : *states) {
      lives[state.previous].is_state = lives[state.next].is_state = true;
    }
  }
  return lives;
}

// Returns, for each value, the first value that uses its buffer. That one's lifetime is extended to
// cover the others'.
std::vector<Value> share_buffers(const Order& order, std::vector<Lifetime>& lives) {
  std::vector<Value> owners(lives.size());
  std::iota(owners.begin(), owners.end(), 0);
  const auto is_shareable = [&](Value value) {
    return lives[value].exists && !lives[value].is_state && !lives[value].is_temporary();
  };
  for_each_group(order, [&](Section /*section*/, const Group& group) {
    std::vector<Value> dead;
    for (const Node* node : group) {
      if (std::holds_alternative<NormNode>(*node)) continue;
      for_each_input(*node, [&](Value value, Reads /*reads*/) {
        const Lifetime& life = lives[value];
        if (is_shareable(value) && !life.is_saved && !life.outlives_reader &&
            life.last_read == node && std::ranges::count(dead, value) == 0) {
          dead.push_back(value);
        }
      });
      const Value result = outputs_of(*node)[0];
      if (dead.empty() || !is_shareable(result)) continue;
      owners[result] = owners[dead.back()];
      dead.pop_back();
    }
  });
  for (std::size_t value = 0; value < lives.size(); ++value) {
    lives[owners[value]].needs_block |= lives[value].needs_block;
    lives[owners[value]].is_saved |= lives[value].is_saved;
  }
  return owners;
}

}  // namespace

std::vector<Index> parameter_starts(const Catalogue& catalogue) {
  std::vector<Index> starts{0};
  for (const Parameter& parameter : catalogue.parameters) {
    starts.push_back(std::accumulate(parameter.shape.begin(), parameter.shape.end(), Index{1},
                                     std::multiplies<>()) +
                     starts.back());
  }
  return starts;
}

std::vector<Index> vector_starts(const Catalogue& catalogue, Index lanes) {
  std::vector<Index> starts{0};
  for (const auto& slices : catalogue.vectors) {
    starts.push_back(starts.back() + round_up(slices[0].columns, lanes));
  }
  return starts;
}

Storage::Storage(const Dataflow& flow, const Order& order, const std::vector<Index>& vector_starts,
                 Index lanes)
    : lanes_(lanes), buffers_(flow.graph.widths.size()) {
  const std::vector<Index>& widths = flow.graph.widths;
  std::vector<Lifetime> lives = find_lifetimes(flow, order);
  const std::vector<Value> owners = share_buffers(order, lives);

  for (const auto& [value, vector] : flow.graph.vectors) {
    buffers_[value] = {Area::kVectors, Rows::kStep, widths[value], 0,
                       Extent{.fixed = vector_starts[vector]}};
  }
  for (const auto& [previous, next, port] : flow.graph.states) {
    const bool is_saved = lives[previous].is_saved || lives[next].is_saved;
    buffers_[previous] = buffers_[next] =
        allocate(is_saved ? Area::kSaved : Area::kScratch, Rows::kPrevious, widths[next]);
    buffers_[next].rows = Rows::kBlock;
  }
  // A row whose last step has not been reached yet keeps the gradient of the final state here.
  for (const auto& [previous, next, port] : flow.carries) {
    buffers_[previous] = buffers_[next] = allocate(Area::kScratch, Rows::kStep, widths[next]);
  }
  for (Value value = 0; value < std::ssize(buffers_); ++value) {
    if (!lives[value].exists || lives[value].is_state || lives[value].is_temporary()) continue;
    const Value owner = owners[value];
    if (!has_buffer(owner)) {
      buffers_[owner] =
          allocate(lives[owner].is_saved ? Area::kSaved : Area::kScratch,
                   lives[owner].needs_block ? Rows::kBlock : Rows::kStep, widths[owner]);
    }
    buffers_[value] = buffers_[owner];
  }
}

Buffer Storage::of(Value value, Range columns) const {
  Buffer buffer = of(value);
  buffer.start.fixed += columns.begin;
  buffer.width = columns.size();
  return buffer;
}

Buffer Storage::allocate(Area area, Rows rows, Index width) {
  // Rows or buffers that are a large power of two apart would compete for the same cache sets, so
  // both are padded.
  Index stride = round_up(width, lanes_);
  if (stride % (16 * lanes_) == 0) stride += lanes_;
  Extent& end = area == Area::kSaved ? saved_ : scratch_;
  if (rows == Rows::kPrevious) end.per_batch_row += stride;

  const Buffer buffer{area, rows, width, stride, end};
  (rows == Rows::kStep ? end.per_batch_row : end.per_block_row) += stride;
  end.fixed += 5 * lanes_;
  return buffer;
}

}  // namespace rnnfast
