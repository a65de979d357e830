// The word list that constrains a CTC beam search.
#pragma once

#include <span>
#include <vector>

#include "cpu/ctc/labels.h"

namespace rnnfast {

// A trie of the words, in which the separator leads from the end of each word back to the root.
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

  // No word may be empty or contain the separator. The separator may be kNoId.
  Lexicon(std::vector<std::span<const Index>> words, Index separator);

  const State& operator[](Index state) const { return states_[state]; }
  [[nodiscard]] Index separator() const { return separator_; }

 private:
  std::vector<State> states_;
  Index separator_;
};

}  // namespace rnnfast
