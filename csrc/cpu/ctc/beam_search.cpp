#include "cpu/ctc/beam_search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "platform/threads.h"

namespace rnnfast {
namespace {

constexpr double kLogZero = -std::numeric_limits<double>::infinity();
// Scores are floored at this, so that a hypothesis survives a frame in which every label that the
// lexicon allows has probability zero. It is small enough for a double to resolve ordinary scores
// added to it.
constexpr double kLowestScore = -1e9;
// A hypothesis is pruned once it or the best one is more than this many labels, several words, past
// their common prefix.
constexpr Index kMaxDivergedLabels = 64;
constexpr Index kFramesBetweenPrunes = 32;

double log_add(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low == kLogZero ? high : high + std::log1p(std::exp(low - high));
}

}  // namespace

BeamSearch::BeamSearch(Index classes, Index blank, Index beam_size, std::optional<Lexicon> lexicon)
    : classes_(classes),
      blank_(blank),
      beam_size_(beam_size),
      lexicon_(std::move(lexicon)),
      scores_(classes),
      labels_(classes),
      last_turn_(classes) {
  std::iota(labels_.begin(), labels_.end(), 0);
  labels_.erase(labels_.begin() + blank);
  reset();
}

void BeamSearch::reset() {
  prefixes_ = PrefixTree();
  frames_ = 0;
  states_.assign(1, Lexicon::States{Lexicon::kStart});
  beam_.assign(1, {PrefixTree::kEmpty, kNoId, 0, kLogZero, 0});
  ++prefixes_[PrefixTree::kEmpty].ref_count;
  prefixes_[PrefixTree::kEmpty].rank = 0;
}

template <class T>
void BeamSearch::advance(const T* logits, Index frames) {
  constexpr Index kHypothesisWork = 1 << 14;
  parallel(1, [&](Worker& worker) {
    for (Index frame = 0; frame < frames; ++frame) {
      std::copy_n(logits + frame * classes_, classes_, scores_.begin());
      // All hypotheses share the softmax's normaliser, so subtracting the maximum is enough. The
      // floor also replaces NaN, which would make sorting undefined.
      const double top = *std::ranges::max_element(scores_);
      for (double& score : scores_) score = std::min(0.0, std::max(kLowestScore, score - top));
      step();
      worker.report_work(std::ssize(beam_) * kHypothesisWork +
                         classes_ * kElementWork * kElementWork);
    }
  });
}

template void BeamSearch::advance(const float*, Index);
template void BeamSearch::advance(const double*, Index);

void BeamSearch::step() {
  candidates_.clear();
  for (const Hypothesis& hypothesis : beam_) offer_unchanged(hypothesis);
  if (lexicon_) {
    const Lexicon& lexicon = *lexicon_;
    for (const Hypothesis& hypothesis : beam_) offer_listed(lexicon, hypothesis);
  } else {
    // Only the best `beam_size` labels can enter the beam, as any other loses to that many
    // extensions of the same prefix. One extra is kept because repeating the prefix's last label
    // scores less.
    const auto best = std::span(labels_).first(std::min(beam_size_ + 1, classes_ - 1));
    std::ranges::partial_sort(labels_, labels_.begin() + std::ssize(best), {},
                              [&](Index label) { return std::pair(-scores_[label], label); });
    for (const Hypothesis& hypothesis : beam_) {
      for (const Index label : best) {
        if (hypothesis.total + scores_[label] <= score_to_beat()) break;
        offer_longer(hypothesis, label);
      }
    }
  }
  adopt_candidates();
}

// Offers the same prefix again. Its paths are a blank, a repeat of its last label, or its parent
// extended by that label.
void BeamSearch::offer_unchanged(const Hypothesis& hypothesis) {
  const Index last = prefixes_[hypothesis.prefix].label;
  Hypothesis next = hypothesis;
  next.log_p_blank = hypothesis.total + scores_[blank_];
  next.log_p_label = kLogZero;
  if (lexicon_ && lexicon_->separator() != kNoId &&
      Lexicon::is_at_start(states_[hypothesis.prefix])) {
    // Between words, a further separator leaves the prefix unchanged.
    next.log_p_label = hypothesis.total + scores_[lexicon_->separator()];
  } else if (last != kNoId) {
    next.log_p_label = hypothesis.log_p_label + scores_[last];
  }
  if (const Hypothesis* const parent = parent_of(hypothesis)) {
    next.log_p_label = log_add(next.log_p_label, extended(*parent, last));
  }
  next.total = log_add(next.log_p_blank, next.log_p_label);
  offer(next);
}

// Offers each label that the lexicon allows next, and only once, though several states may have it.
void BeamSearch::offer_listed(const Lexicon& lexicon, const Hypothesis& hypothesis) {
  ++turn_;
  for (const Index state : states_[hypothesis.prefix]) {
    for (const Lexicon::Edge& edge : lexicon[state].edges) {
      if (last_turn_[edge.label] == turn_) continue;
      last_turn_[edge.label] = turn_;
      offer_longer(hypothesis, edge.label);
    }
  }
}

void BeamSearch::offer_longer(const Hypothesis& hypothesis, Index label) {
  const double score = extended(hypothesis, label);
  if (score <= score_to_beat()) return;
  // If the longer prefix is already in the beam, `offer_unchanged` has counted these paths.
  const Index known = prefixes_.find(hypothesis.prefix, label);
  if (known != kNoId && prefixes_[known].rank != kNoId) return;
  offer({hypothesis.prefix, label, kLogZero, score, score});
}

// No comparison is needed here: the unchanged hypotheses always fit, and `offer_longer` has checked
// that its candidate beats the worst.
void BeamSearch::offer(const Hypothesis& candidate) {
  if (std::ssize(candidates_) == beam_size_) {
    std::ranges::pop_heap(candidates_, std::greater(), &Hypothesis::total);
    candidates_.pop_back();
  }
  candidates_.push_back(candidate);
  std::ranges::push_heap(candidates_, std::greater(), &Hypothesis::total);
}

void BeamSearch::adopt_candidates() {
  std::ranges::sort_heap(candidates_, std::greater(), &Hypothesis::total);
  const double best = candidates_.front().total;
  // Only this loop can throw std::bad_alloc, and it leaves the beam unchanged.
  for (Hypothesis& next : candidates_) {
    if (next.added != kNoId) {
      const Index parent = next.prefix;
      next.prefix = prefixes_.find_or_add(parent, next.added);
      if (lexicon_) {
        if (next.prefix >= std::ssize(states_)) states_.resize(next.prefix + 1);
        lexicon_->follow(states_[parent], next.added, states_[next.prefix]);
      }
    }
    next.added = kNoId;
    ++prefixes_[next.prefix].ref_count;
    // Scores are kept relative to the best, so that long inputs do not cost precision.
    next.log_p_blank -= best;
    next.log_p_label -= best;
    next.total -= best;
  }
  for (const Hypothesis& old : beam_) {
    prefixes_[old.prefix].rank = kNoId;
    prefixes_.release(old.prefix);
  }
  beam_.swap(candidates_);
  if (++frames_ % kFramesBetweenPrunes == 0) prune_diverged();
  for (Index rank = 0; rank < std::ssize(beam_); ++rank) prefixes_[beam_[rank].prefix].rank = rank;
}

// Prunes hypotheses that diverged from the best one long ago. Later frames cannot resolve an old
// near tie, so such hypotheses would otherwise fill the beam for ever with copies of the same
// suffix.
void BeamSearch::prune_diverged() {
  const Index best = beam_.front().prefix;
  std::erase_if(beam_, [&](const Hypothesis& other) {
    if (prefixes_.are_within(kMaxDivergedLabels, best, other.prefix)) return false;
    prefixes_.release(other.prefix);
    return true;
  });
}

// Returns the score of the hypothesis extended by `label`. A repeated label needs a blank in
// between, so only the paths that end in a blank count then.
double BeamSearch::extended(const Hypothesis& hypothesis, Index label) const {
  const bool repeats = label == prefixes_[hypothesis.prefix].label;
  return (repeats ? hypothesis.log_p_blank : hypothesis.total) + scores_[label];
}

double BeamSearch::score_to_beat() const {
  if (std::ssize(candidates_) < beam_size_) return kLogZero;
  return candidates_.front().total;
}

// Returns the hypothesis whose prefix is one label shorter, or null if that is not in the beam.
const BeamSearch::Hypothesis* BeamSearch::parent_of(const Hypothesis& hypothesis) const {
  const Index parent = prefixes_[hypothesis.prefix].parent;
  if (parent == kNoId || prefixes_[parent].rank == kNoId) return nullptr;
  return &beam_[prefixes_[parent].rank];
}

std::vector<Index> BeamSearch::result() const {
  Index node = beam_.front().prefix;
  if (lexicon_) {
    const Lexicon& lexicon = *lexicon_;
    const auto is_at_separator = [&](Index prefix) {
      return prefix != PrefixTree::kEmpty && prefixes_[prefix].label == lexicon.separator();
    };
    double best = kLogZero;
    for (const Hypothesis& hypothesis : beam_) {
      if (!lexicon.is_complete(states_[hypothesis.prefix])) continue;
      double score = hypothesis.total;
      if (is_at_separator(hypothesis.prefix)) {
        // A prefix with a final separator and one without spell the same words, so their scores
        // add.
        const Hypothesis* const parent = parent_of(hypothesis);
        if (parent != nullptr) score = log_add(score, parent->total);
      }
      if (score > best) node = hypothesis.prefix;
      best = std::max(best, score);
    }
    if (best == kLogZero) {
      while (!Lexicon::is_at_start(states_[node])) node = prefixes_[node].parent;
    }
    if (is_at_separator(node)) node = prefixes_[node].parent;
  }
  std::vector<Index> ids;
  for (; node != PrefixTree::kEmpty; node = prefixes_[node].parent) {
    ids.push_back(prefixes_[node].label);
  }
  std::ranges::reverse(ids);
  return ids;
}

}  // namespace rnnfast
