#include "cpu/ctc/lexicon.h"

#include <algorithm>

namespace rnnfast {

Lexicon::Lexicon(std::vector<std::span<const Index>> words, Index separator)
    : states_(1), separator_(separator) {
  // Once the words are sorted, each can share only the last edge that was added to a state.
  std::ranges::sort(words, std::ranges::lexicographical_compare);
  for (const auto word : words) {
    Index state = kStart;
    for (const Index label : word) {
      if (states_[state].edges.empty() || states_[state].edges.back().label != label) {
        states_[state].edges.push_back({label, std::ssize(states_)});
        states_.emplace_back();
      }
      state = states_[state].edges.back().to;
    }
    if (!states_[state].ends_word && separator != kNoId) {
      states_[state].edges.push_back({separator, kStart});
    }
    states_[state].ends_word = true;
  }
}

}  // namespace rnnfast
