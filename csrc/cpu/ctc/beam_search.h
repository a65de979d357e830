// CTC prefix beam search, optionally constrained by a lexicon. It takes frames a chunk at a time.
#pragma once

#include <optional>
#include <vector>

#include "cpu/ctc/lexicon.h"
#include "cpu/ctc/prefix_tree.h"

namespace rnnfast {

constexpr Index kMaxBeamSize = Index{1} << 16;

class BeamSearch {
 public:
  BeamSearch(Index classes, Index blank, Index beam_size, std::optional<Lexicon> lexicon);

  // `logits` is (frames, classes), and is read only during the call. If this throws, the search has
  // consumed a whole number of frames.
  template <class T>
  void advance(const T* logits, Index frames);
  [[nodiscard]] std::vector<Index> result() const;
  void reset();
  [[nodiscard]] Index classes() const { return classes_; }

 private:
  // Scores are log probabilities, up to a constant that all hypotheses share. They cover the paths
  // that end in a blank, those that end in a label, and both.
  struct Hypothesis {
    Index prefix;
    Index added;  // the label that a candidate appends to `prefix`, or kNoId
    double log_p_blank;
    double log_p_label;
    double total;
  };

  void step();
  void offer_unchanged(const Hypothesis& hypothesis);
  void offer_listed(const Lexicon& lexicon, const Hypothesis& hypothesis);
  void offer_longer(const Hypothesis& hypothesis, Index label);
  void offer(const Hypothesis& candidate);
  void adopt_candidates();
  void prune_diverged();
  [[nodiscard]] double extended(const Hypothesis& hypothesis, Index label) const;
  [[nodiscard]] double score_to_beat() const;
  [[nodiscard]] const Hypothesis* parent_of(const Hypothesis& hypothesis) const;

  Index classes_;
  Index blank_;
  Index beam_size_;
  std::optional<Lexicon> lexicon_;
  Index frames_ = 0;
  PrefixTree prefixes_;
  std::vector<Hypothesis> beam_;        // sorted, best first
  std::vector<Hypothesis> candidates_;  // a heap, with the worst on top
  std::vector<double> scores_;          // the current frame's log probabilities, by class
  std::vector<Index> labels_;

  // These serve only a search with a lexicon.
  std::vector<Lexicon::States> states_;  // by prefix
  std::vector<Index> last_turn_;         // by class, the last turn that offered it
  Index turn_ = 0;                       // counts the calls of `offer_listed`
};

}  // namespace rnnfast
