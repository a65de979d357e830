#include "cpu/ctc/lexicon.h"

#include <algorithm>

namespace rnnfast {

Lexicon::Lexicon(std::vector<std::span<const Index>> words, Index separator, bool is_joined)
    : states_(1), separator_(separator), is_joined_(is_joined) {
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

void Lexicon::follow(const States& from, Index label, States& to) const {
  to.clear();
  for (const Index state : from) {
    const std::vector<Edge>& edges = states_[state].edges;
    const auto edge = std::ranges::find(edges, label, &Edge::label);
    if (edge != edges.end()) to.push_back(edge->to);
  }
  if (is_joined_ && is_complete(to)) to.push_back(kStart);
}

bool Lexicon::is_complete(const States& states) const {
  return std::ranges::any_of(
      states, [&](Index state) { return state == kStart || states_[state].ends_word; });
}

bool Lexicon::is_at_start(const States& states) {
  return std::ranges::find(states, kStart) != states.end();
}

}  // namespace rnnfast
