// The word list that constrains a CTC beam search.
#pragma once

#include <span>
#include <vector>

#include "cpu/ctc/labels.h"

namespace rnnfast {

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

}  // namespace rnnfast
