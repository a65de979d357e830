// The word list that constrains a CTC beam search.
#pragma once

#include <span>
#include <vector>

#include "cpu/ctc/labels.h"

namespace rnnfast {

// A trie of the words, in which the separator leads from the end of each word back to the root.
// Joined words need no label to get there. A prefix may then split into words in several ways, so
// it has a set of states: with the words "a" and "ab", "a" is both at the root and inside "ab".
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

  using States = std::vector<Index>;

  // No word may be empty or contain the separator. The separator may be kNoId, and must be if the
  // words are joined.
  Lexicon(std::vector<std::span<const Index>> words, Index separator, bool is_joined);

  const State& operator[](Index state) const { return states_[state]; }
  [[nodiscard]] Index separator() const { return separator_; }
  // Sets `to`, which must not be `from`, to the states that `label` leads to.
  void follow(const States& from, Index label, States& to) const;
  // Returns whether a prefix with these states holds only whole words.
  [[nodiscard]] bool is_complete(const States& states) const;
  // Returns whether a new word may start after such a prefix.
  [[nodiscard]] static bool is_at_start(const States& states);

 private:
  std::vector<State> states_;
  Index separator_;
  bool is_joined_;
};

}  // namespace rnnfast
