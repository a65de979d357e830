#include "cpu/ctc/prefix_tree.h"

#include <algorithm>

namespace rnnfast {

Index PrefixTree::find(Index parent, Index label) const {
  const auto found = children_.find(key(parent, label));
  return found == children_.end() ? kNoId : found->second;
}

Index PrefixTree::find_or_add(Index parent, Index label) {
  if (free_ == kNoId) {
    nodes_.emplace_back();
    free_ = std::ssize(nodes_) - 1;
  }
  const auto [entry, is_new] = children_.try_emplace(key(parent, label), free_);
  if (is_new) {
    free_ = nodes_[free_].parent;
    nodes_[entry->second] = {.parent = parent, .label = label, .length = nodes_[parent].length + 1};
    ++nodes_[parent].ref_count;
  }
  return entry->second;
}

void PrefixTree::release(Index node) {
  // The root holds a reference to itself, so the loop stops there.
  while (--nodes_[node].ref_count == 0) {
    const Index parent = nodes_[node].parent;
    children_.erase(key(parent, nodes_[node].label));
    nodes_[node].parent = free_;
    free_ = node;
    node = parent;
  }
}

bool PrefixTree::are_within(Index most, Index a, Index b) const {
  const Index shortest = std::max(nodes_[a].length, nodes_[b].length) - most;
  while (a != b) {
    Index& longer = nodes_[a].length > nodes_[b].length ? a : b;
    if (nodes_[longer].length <= shortest) return false;
    longer = nodes_[longer].parent;
  }
  return true;
}

}  // namespace rnnfast
