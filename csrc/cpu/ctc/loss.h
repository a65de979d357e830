// The loss of connectionist temporal classification and its gradient, threaded over rows.
#pragma once

#include <span>
#include <vector>

#include "base/index.h"

namespace rnnfast {

struct CtcRow {
  std::span<const Index> labels;  // classes other than the blank
  Index frames;
  double scale;  // of the gradient
};

template <class T>
struct CtcBatch {
  const T* logits;  // (steps, rows, classes), unnormalised
  T* gradient;      // of the same shape, or null
  Index steps;
  Index classes;
  Index blank;
  std::span<const CtcRow> rows;
};

// Each row's -log p(labels). An impossible row has an infinite loss and a zero gradient. A frame
// that has no softmax makes both NaN. The gradient is zero past a row's frames.
template <class T>
std::vector<double> ctc_losses(const CtcBatch<T>& batch);

}  // namespace rnnfast
