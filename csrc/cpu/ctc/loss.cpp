#include "cpu/ctc/loss.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "cpu/kernels/kernels.h"
#include "platform/memory.h"
#include "platform/threads.h"

namespace rnnfast {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// This is the cost of one lattice cell, in multiply-adds.
constexpr Index kCellWork = 128;

// Returns 2^n for an integer n <= 0. It returns 0 on underflow, and for NaN, which is the
// difference between the exponents of two zero probabilities.
double power_of_two(double n) {
  constexpr double kRounder = 0x1.8p52 + 1023;  // leaves the biased exponent in the low bits
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(std::max(-1023.0, n) + kRounder) << 52);
}

// A probability stored as mantissa * 2^exponent. It has the range of a logarithm, but addition
// needs no exp or log. One scale for a whole frame would not do, because the paths that dominate
// early can die out later.
struct ExtendedFloat {
  double mantissa;  // at least 1, unless the exponent is minus infinity
  double exponent;  // an integer

  static ExtendedFloat from_log(double nats) {
    const double bits = nats * std::numbers::log2e;
    const double whole = std::floor(bits);
    return {whole == -kInfinity ? 1 : std::exp2(bits - whole), whole};
  }
  [[nodiscard]] double log() const { return (std::log2(mantissa) + exponent) * std::numbers::ln2; }
  [[nodiscard]] double in_units_of(double power) const {
    return mantissa * power_of_two(exponent - power);
  }
  void normalise() {
    int shift = 0;
    mantissa = 2 * std::frexp(mantissa, &shift);
    exponent += shift - 1;
  }

  friend ExtendedFloat operator*(ExtendedFloat a, ExtendedFloat b) {
    return {a.mantissa * b.mantissa, a.exponent + b.exponent};
  }
  friend ExtendedFloat operator+(ExtendedFloat a, ExtendedFloat b) {
    const double larger = std::max(a.exponent, b.exponent);
    return {a.in_units_of(larger) + b.in_units_of(larger), larger};
  }
};

// The CTC forward recursion: the probability of each state, advanced a frame at a time. The states
// are the labels with blanks around them. The backward recursion is the same, run on reversed
// states and frames.
class ForwardRecursion {
 public:
  // `symbols` gives each state's index into a frame's emissions.
  explicit ForwardRecursion(std::vector<Index> symbols)
      : symbols_(std::move(symbols)), mass_(symbols_.size(), ExtendedFloat{1, -kInfinity}) {
    mass_[0] = {1, 0};
  }

  // Advances by one frame. `arrived`, which is (states), receives each state's probability before
  // the frame's emission is applied.
  void step(const ExtendedFloat* emissions, ExtendedFloat* arrived) {
    const Index states = std::ssize(mass_);
    arrived[0] = mass_[0];
    for (Index label = 1; label < states; label += 2) {
      // A path may skip the blank between two labels only if they differ.
      const bool repeats = label > 1 && symbols_[label] == symbols_[label - 2];
      arrived[label] = mass_[label] + (repeats ? mass_[label - 1] : arrived[label - 1]);
      arrived[label + 1] = mass_[label + 1] + mass_[label];
    }
    for (Index state = 0; state < states; ++state) {
      mass_[state] = arrived[state] * emissions[symbols_[state]];
    }
    // A mantissa never shrinks, and grows at most sixfold in a step, so it cannot overflow in 64.
    if (++steps_ % 64 == 0) std::ranges::for_each(mass_, &ExtendedFloat::normalise);
  }

  [[nodiscard]] const std::vector<ExtendedFloat>& mass() const { return mass_; }
  [[nodiscard]] ExtendedFloat finished() const {
    return mass_.size() == 1 ? mass_[0] : mass_.back() + mass_[mass_.size() - 2];
  }

 private:
  std::vector<Index> symbols_;
  std::vector<ExtendedFloat> mass_;
  Index steps_ = 0;
};

Index min_frames(std::span<const Index> labels) {
  Index frames = std::ssize(labels);
  for (std::size_t at = 1; at < labels.size(); ++at) frames += labels[at] == labels[at - 1] ? 1 : 0;
  return frames;
}

// Computes the loss and the gradient of one batch row.
template <class T>
class Lattice {
 public:
  Lattice(const CtcBatch<T>& batch, Index row, Worker& worker)
      : batch_(batch), row_(batch.rows[row]), first_(row * batch.classes), worker_(worker) {}

  double solve() {
    const double loss = row_.frames < min_frames(row_.labels) ? kInfinity : forward();
    if (batch_.gradient == nullptr) return loss;
    if (std::isfinite(loss)) {
      backward();
    } else {
      fill_gradient(0, row_.frames, std::isnan(loss) ? static_cast<T>(loss) : 0);
    }
    fill_gradient(row_.frames, batch_.steps, 0);
    return loss;
  }

 private:
  [[nodiscard]] Index offset(Index frame) const {
    return first_ + frame * std::ssize(batch_.rows) * batch_.classes;
  }

  void fill_gradient(Index begin, Index end, T value) {
    for (Index frame = begin; frame < end; ++frame) {
      std::fill_n(batch_.gradient + offset(frame), batch_.classes, value);
      worker_.report_work(batch_.classes * kElementWork);
    }
  }

  // Lists the distinct classes, so that a repeated label is exponentiated only once a frame.
  void list_symbols() {
    used_.assign(row_.labels.begin(), row_.labels.end());
    used_.push_back(batch_.blank);
    std::ranges::sort(used_);
    used_.erase(std::ranges::unique(used_).begin(), used_.end());
    symbols_.resize(2 * row_.labels.size() + 1);
    for (std::size_t state = 0; state < symbols_.size(); ++state) {
      const Index id = state % 2 == 0 ? batch_.blank : row_.labels[state / 2];
      symbols_[state] = std::ranges::lower_bound(used_, id) - used_.begin();
    }
  }

  // Writes the probabilities of the used classes, and the softmax's term of the gradient. Returns
  // false if the frame's softmax is not finite.
  bool emit(Index frame, ExtendedFloat* emissions) {
    const T* const logits = batch_.logits + offset(frame);
    T* const gradient = batch_.gradient == nullptr ? nullptr : batch_.gradient + offset(frame);
    const auto scale = static_cast<T>(row_.scale);
    // The cross-entropy of the likeliest class gives the log normaliser without cancellation.
    const Index top = std::max_element(logits, logits + batch_.classes) - logits;
    const double excess = kernels<T>().cross_entropy(logits, batch_.classes, top, scale, gradient);
    if (gradient != nullptr) gradient[top] += scale;
    for (std::size_t symbol = 0; symbol < used_.size(); ++symbol) {
      const double gap = static_cast<double>(logits[used_[symbol]]) - logits[top];
      emissions[symbol] = ExtendedFloat::from_log(gap - excess);
    }
    return std::isfinite(excess);
  }

  double forward() {
    list_symbols();
    const Index states = std::ssize(symbols_);
    // Only the backward recursion needs the earlier frames.
    const Index kept = batch_.gradient == nullptr ? 1 : row_.frames;
    arrived_ = allocate<ExtendedFloat>(kept, states);
    emissions_ = allocate<ExtendedFloat>(kept, std::ssize(used_));
    ForwardRecursion recursion(symbols_);
    for (Index frame = 0; frame < row_.frames; ++frame) {
      ExtendedFloat* const emissions = emissions_.get() + frame % kept * std::ssize(used_);
      if (!emit(frame, emissions)) return std::numeric_limits<double>::quiet_NaN();
      recursion.step(emissions, arrived_.get() + frame % kept * states);
      worker_.report_work((states + batch_.classes) * kCellWork);
    }
    // Rounding can take a probability just past 1.
    return std::max(0.0, -recursion.finished().log());
  }

  // Subtracts from the gradient each class's posterior probability at each frame.
  void backward() {
    const Index states = std::ssize(symbols_);
    ForwardRecursion recursion({symbols_.rbegin(), symbols_.rend()});
    std::vector<ExtendedFloat> through(states);
    std::vector<double> shares(used_.size());
    for (Index frame = row_.frames - 1; frame >= 0; --frame) {
      recursion.step(emissions_.get() + frame * std::ssize(used_), through.data());
      const ExtendedFloat* const arrived = arrived_.get() + frame * states;
      double largest = -kInfinity;
      for (Index state = 0; state < states; ++state) {
        through[state] = arrived[state] * recursion.mass()[states - 1 - state];
        largest = std::max(largest, through[state].exponent);
      }
      // Each frame is normalised by its own total, so the posteriors sum to 1 even if huge
      // exponents were rounded.
      double total = 0;
      std::ranges::fill(shares, 0);
      for (Index state = 0; state < states; ++state) {
        const double share = through[state].in_units_of(largest);
        shares[symbols_[state]] += share;
        total += share;
      }
      const double factor = total > 0 ? row_.scale / total : 0;
      T* const gradient = batch_.gradient + offset(frame);
      for (std::size_t symbol = 0; symbol < used_.size(); ++symbol) {
        gradient[used_[symbol]] -= static_cast<T>(shares[symbol] * factor);
      }
      worker_.report_work(2 * states * kCellWork);
    }
  }

  const CtcBatch<T>& batch_;
  const CtcRow& row_;
  Index first_;
  Worker& worker_;
  std::vector<Index> used_;          // the distinct classes
  std::vector<Index> symbols_;       // each state's index in used_
  Memory<ExtendedFloat> arrived_;    // (frames, states)
  Memory<ExtendedFloat> emissions_;  // (frames, used classes)
};

}  // namespace

template <class T>
std::vector<double> ctc_losses(const CtcBatch<T>& batch) {
  constexpr Index kWorkCap =
      Index{1}  // The cap is enough work for any thread count, and prevents overflow.
      << 24;
  const Index rows = std::ssize(batch.rows);
  Index cells = 0;
  for (const CtcRow& row : batch.rows) {
    const Index width = 6 * std::ssize(row.labels) + batch.classes;
    cells = std::min(kWorkCap, cells + std::min(kWorkCap, row.frames) * std::min(kWorkCap, width));
  }
  std::vector<double> losses(rows);
  // Rows differ in cost, so each thread takes the next one when it is free.
  const auto threads = static_cast<int>(std::min<Index>(rows, threads_for(cells * kCellWork)));
  parallel(threads, [&](Worker& worker) {
    for (Index row = worker.rank(); row < rows; row = worker.next_task(row, worker.size())) {
      losses[row] = Lattice<T>(batch, row, worker).solve();
    }
  });
  return losses;
}

template std::vector<double> ctc_losses(const CtcBatch<float>&);
template std::vector<double> ctc_losses(const CtcBatch<double>&);

}  // namespace rnnfast
