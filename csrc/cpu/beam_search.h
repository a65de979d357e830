// CTC's prefix beam search, over any labels or over the words of a list, fed a chunk at a time.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "plan/maths.h"

namespace rnnfast {

constexpr Index kMaxBeamSize = Index{1} << 16;
constexpr Index kMaxBeamClasses = Index{1} << 22;
constexpr Index kNoId = -1;

// The words as a trie, in which the separator leads from each word's end back to the start.
class Lexicon {
 public:
  static constexpr Index kStart = 0;
  struct Edge {
    Index label;
    Index to;
  };
  struct State {
    std::vector<Edge> edges;
    bool ends_word = false;
  };

  // No word is empty or holds the separator, which may be kNoId.
  Lexicon(std::vector<std::span<const Index>> words, Index separator);

  const State& operator[](Index state) const { return states_[state]; }
  [[nodiscard]] Index separator() const { return separator_; }

 private:
  std::vector<State> states_;
  Index separator_;
};

// Label sequences that share their beginnings. Each has one node, for as long as it or a longer one
// is held, so equal sequences are equal indices.
class Prefixes {
 public:
  static constexpr Index kEmpty = 0;
  struct Node {
    Index parent = kNoId;  // of a free node: the next free one
    Index label = kNoId;
    Index length = 0;
    Index holders = 0;   // hypotheses and children
    Index rank = kNoId;  // its place in the beam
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

  std::vector<Node> nodes_{Node{.holders = 1}};
  std::unordered_map<Index, Index> children_;
  Index free_ = kNoId;
};

class BeamSearch {
 public:
  BeamSearch(Index classes, Index blank, Index beam_size, std::optional<Lexicon> lexicon);

  // `logits` is (frames, classes). If this throws, it has taken some whole number of frames.
  template <class T>
  void advance(const T* logits, Index frames);
  [[nodiscard]] std::vector<Index> result() const;
  void reset();
  [[nodiscard]] Index classes() const { return classes_; }

 private:
  // Scores are logarithms, up to a term that all share.
  struct Hypothesis {
    Index prefix;
    Index added;  // a label that follows the prefix, while this is only a candidate
    Index state;  // in the lexicon
    double on_blank;
    double on_label;
    double total;
  };

  void step();
  void offer_unchanged(const Hypothesis& hypothesis);
  void offer_longer(const Hypothesis& hypothesis, Index label, Index state);
  void offer(const Hypothesis& candidate);
  void adopt_candidates();
  void drop_old_rivals();
  [[nodiscard]] double extended(const Hypothesis& hypothesis, Index label) const;
  [[nodiscard]] double score_to_beat() const;
  [[nodiscard]] const Hypothesis* parent_of(const Hypothesis& hypothesis) const;

  Index classes_;
  Index blank_;
  Index beam_size_;
  std::optional<Lexicon> lexicon_;
  Index frames_ = 0;
  Prefixes prefixes_;
  std::vector<Hypothesis> beam_;        // the best first
  std::vector<Hypothesis> candidates_;  // a heap, with the worst on top
  std::vector<double> scores_;          // the frame's, by class
  std::vector<Index> labels_;
};

}  // namespace rnnfast
