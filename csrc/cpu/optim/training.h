// The threaded whole-array operations of a training step: losses, optimiser steps, the embedding
// gradient, pooling and dropout. All arrays are contiguous. Sums are taken over pieces of a fixed
// size, so the thread count cannot change them.
#pragma once

#include <span>

#include "cpu/kernels/kernels.h"

namespace rnnfast {

// One parameter's arrays for an optimiser step, each of `size` elements. The step reads `from` and
// writes `to`.
template <class T>
struct Update {
  const T* gradient;
  Slots<const T> from;
  Slots<T> to;
  Index size;
};

template <class T>
struct Training {
  // Returns the sum over rows of -log softmax(logits)[target], skipping rows with a negative
  // target. `logits` and `gradient` are (targets.size(), classes). Unless `gradient` is null, it
  // receives the gradient times `scale`.
  static double cross_entropy(const T* logits, std::span<const Index> targets, Index classes,
                              T scale, T* gradient);
  // Returns the sum of (a - b)^2, and writes scale * (a - b) to `gradient`. Each array is (size).
  static double squared_error(const T* a, const T* b, Index size, T scale, T* gradient);
  static double sum_of_squares(const std::vector<std::span<const T>>& arrays);

  // Both steps return whether every new value is finite.
  static bool step(const SgdArgs<T>& args, const std::vector<Update<T>>& updates);
  static bool step(const AdamArgs<T>& args, const std::vector<Update<T>>& updates);

  // table[ids[i]] += rows[i], where `rows` is (ids.size(), width).
  static void add_rows(const T* rows, std::span<const Index> ids, Index width, T* table);
  // y is (steps, lengths.size(), width). For each row and column, this writes the largest of its
  // first `length` values, and the step at which that first occurs. A NaN counts as the largest,
  // and an empty row gives step 0.
  static void max_pool(const T* y, std::span<const Index> lengths, Index width, T* largest,
                       Index* chosen);
  // Writes each of the (rows, width) values to its chosen step of `to`, and zeros to the others.
  static void unpool(const T* values, const Index* chosen, Index steps, Index rows, Index width,
                     T* to);
  // Writes `from` times the mask of step 0 to `to`. Both are (rows, width).
  static void drop(const T* from, Index rows, Index width, const Mask& mask, std::uint64_t seed,
                   T* to);
};

}  // namespace rnnfast
