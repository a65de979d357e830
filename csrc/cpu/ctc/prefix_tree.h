// The label sequences of a beam search's hypotheses, stored once in a reference-counted tree.
#pragma once

#include <unordered_map>
#include <vector>

#include "cpu/ctc/labels.h"

namespace rnnfast {

// Each prefix has exactly one node for as long as it or an extension of it is referenced, so
// prefixes can be compared by index.
class PrefixTree {
 public:
  static constexpr Index kEmpty = 0;
  struct Node {
    Index parent = kNoId;  // in a free node, the next free node
    Index label = kNoId;
    Index length = 0;
    Index ref_count = 0;  // counts hypotheses and children
    Index rank = kNoId;   // the index in the beam, or kNoId
  };

  Node& operator[](Index node) { return nodes_[node]; }
  const Node& operator[](Index node) const { return nodes_[node]; }
  [[nodiscard]] Index find(Index parent, Index label) const;
  Index find_or_add(Index parent, Index label);
  void release(Index node);
  // Returns whether neither prefix has more than `most` labels after their common ancestor.
  [[nodiscard]] bool are_within(Index most, Index a, Index b) const;

 private:
  static Index key(Index parent, Index label) { return parent * kMaxBeamClasses + label; }

  std::vector<Node> nodes_{Node{.ref_count = 1}};
  std::unordered_map<Index, Index> children_;
  Index free_ = kNoId;
};

}  // namespace rnnfast
