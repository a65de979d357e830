// Losses, optimiser steps and the other whole-array operations of a training step, threaded.
// Arrays are contiguous. Sums are taken in pieces of fixed size, so threads cannot change them.
#pragma once

#include <span>

#include "cpu/kernels/kernels.h"

namespace rnnfast {

// A weight, its gradient and the optimiser's moments, before a step and after it.
template <class T>
struct Update {
  const T* gradient;
  Slots<const T> from;
  Slots<T> to;
  Index size;
};

template <class T>
struct Training {
  // The sum over rows of -log softmax(logits)[target]; rows with a negative target add nothing.
  // Writes `scale` times its gradient unless `gradient` is null.
  static double cross_entropy(const T* logits, std::span<const Index> targets, Index classes,
                              T scale, T* gradient);
  // The sum of (a - b)^2. Writes scale * (a - b).
  static double squared_error(const T* a, const T* b, Index size, T scale, T* gradient);
  static double sum_of_squares(const std::vector<std::span<const T>>& arrays);

  // Both return whether every new value is finite.
  static bool step(const SgdArgs<T>& args, const std::vector<Update<T>>& updates);
  static bool step(const AdamArgs<T>& args, const std::vector<Update<T>>& updates);

  // table[ids[i]] += rows[i]
  static void add_rows(const T* rows, std::span<const Index> ids, Index width, T* table);
  // to = from * the mask's first step
  static void drop(const T* from, Index rows, Index width, const Mask& mask, std::uint64_t seed,
                   T* to);
};

}  // namespace rnnfast
