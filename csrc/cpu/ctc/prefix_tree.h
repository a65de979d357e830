// The label sequences of a beam search's hypotheses, stored once in a reference-counted tree.
#pragma once

#include <unordered_map>
#include <vector>

#include "cpu/ctc/labels.h"

namespace rnnfast {

// Label sequences that share their beginnings. Each has one node, for as long as it or a longer one
// is held, so equal sequences are equal indices.
class PrefixTree {
 public:
  static constexpr Index kEmpty = 0;
  struct Node {
    Index parent = kNoId;  // of a free node: the next free one
    Index label = kNoId;
    Index length = 0;
    Index ref_count = 0;  // hypotheses and children
    Index rank = kNoId;   // its place in the beam
  };

  Node& operator[](Index node) { return nodes_[node]; }
  const Node& operator[](Index node) const { return nodes_[node]; }
  [[nodiscard]] Index find(Index parent, Index label) const;
  Index find_or_add(Index parent, Index label);
  void release(Index node);
  // Whether neither has more than `most` labels after their common beginning.
  [[nodiscard]] bool are_within(Index most, Index a, Index b) const;

 private:
  static Index key(Index parent, Index label) { return parent * kMaxBeamClasses + label; }

  std::vector<Node> nodes_{Node{.ref_count = 1}};
  std::unordered_map<Index, Index> children_;
  Index free_ = kNoId;
};

}  // namespace rnnfast
