// The inner loops of the losses and optimisers.
#pragma once

#include <limits>

#include "cpu/kernels/kernels.h"
#include "simd/activations.h"
#include "simd/shuffle.h"

namespace rnnfast::RNNFAST_TARGET {

template <class T>
T cross_entropy(const T* logits, Index count, Index target, T scale, T* gradient) {
  using V = Vec<T>;
  constexpr T kLowest = -std::numeric_limits<T>::infinity();
  const auto larger = [](V a, V b) { return at_least(a, b); };
  V largest = kLowest;
  for_each_vector<T>(count,
                     [&](auto load, auto) { largest = larger(load(logits, kLowest), largest); });
  const T shift = reduce(largest, larger);

  V total = 0;
  for_each_vector<T>(count, [&](auto load, auto store) {
    const V weight = saturating_exp(load(logits, kLowest) - shift);
    total = total + weight;
    if (gradient != nullptr) store(gradient, weight);
  });
  const T sum = sum_of_lanes(total);

  if (gradient != nullptr) {
    const V factor = scale / sum;
    for_each_vector<T>(count,
                       [&](auto load, auto store) { store(gradient, load(gradient) * factor); });
    gradient[target] -= scale;
  }
  return static_cast<T>(__builtin_log(sum)) - (logits[target] - shift);
}

template <class T>
double squared_error(const T* a, const T* b, Index count, T scale, T* gradient) {
  Vec<T> total = 0;
  for_each_vector<T>(count, [&](auto load, auto store) {
    const Vec<T> error = load(a) - load(b);
    total = multiply_add(error, error, total);
    store(gradient, error * scale);
  });
  return sum_of_lanes(total);
}

// Accumulates in double, so that a huge but finite gradient has a finite norm and can be clipped.
template <class T>
double sum_of_squares(const T* values, Index count) {
  constexpr int kChains = 32;
  double sums[kChains] = {};  // NOLINT(modernize-avoid-c-arrays): std::array is not target-specific
  Index index = 0;
  for (; index + kChains <= count; index += kChains) {
    for (int chain = 0; chain < kChains; ++chain) {
      const double value = values[index + chain];
      sums[chain] += value * value;
    }
  }
  double total = 0;
  for (; index < count; ++index) total += static_cast<double>(values[index]) * values[index];
  for (const double sum : sums) total += sum;
  return total;
}

// Records whether every value passed through it is finite, without a branch: zero times an infinity
// or NaN is NaN, which then stays in the sum.
template <class T>
class FiniteCheck {
 public:
  RNNFAST_INLINE Vec<T> operator()(Vec<T> value) {
    poison_ = poison_ + value * 0;
    return value;
  }
  [[nodiscard]] bool all_finite() const { return sum_of_lanes(poison_) == 0; }

 private:
  Vec<T> poison_ = 0;
};

template <class T>
bool sgd(const SgdArgs<T>& args, const T* gradient, Slots<const T> from, Slots<T> to, Index count) {
  FiniteCheck<T> checked;
  for_each_vector<T>(count, [&, args](auto load, auto store) {
    const Vec<T> weight = load(from[0]);
    Vec<T> direction = load(gradient) * args.gradient_scale + weight * args.weight_decay;
    if (from[1] != nullptr) {
      direction = load(from[1]) * args.momentum + direction;
      store(to[1], direction);
    }
    store(to[0], checked(weight - direction * args.rate));
  });
  return checked.all_finite();
}

template <class T>
bool adam(const AdamArgs<T>& args, const T* gradient, Slots<const T> from, Slots<T> to,
          Index count) {
  FiniteCheck<T> checked;
  for_each_vector<T>(count, [&, args](auto load, auto store) {
    const Vec<T> scaled = load(gradient) * args.gradient_scale;
    const Vec<T> first = load(from[1]) * args.beta1 + scaled * args.one_minus_beta1;
    const Vec<T> second = load(from[2]) * args.beta2 + scaled * scaled * args.one_minus_beta2;
    const Vec<T> step = first / (square_root(second) * args.second_correction + args.epsilon);
    store(to[1], first);
    store(to[2], checked(second));
    store(to[0], checked(load(from[0]) * args.shrink - step * args.rate));
  });
  return checked.all_finite();
}

}  // namespace rnnfast::RNNFAST_TARGET
