// The connectionist temporal classification (CTC) loss and its gradient, threaded over batch rows.
#pragma once

#include <span>
#include <vector>

#include "base/index.h"

namespace rnnfast {

struct CtcRow {
  std::span<const Index> labels;  // classes other than the blank
  Index frames;
  double scale;  // multiplies the row's gradient
};

template <class T>
struct CtcBatch {
  const T* logits;  // (steps, rows, classes), unnormalised
  T* gradient;      // output of the same shape, or null to skip the gradient
  Index steps;
  Index classes;
  Index blank;
  std::span<const CtcRow> rows;
};

// Returns each row's -log p(labels). A row with no valid alignment has an infinite loss and a zero
// gradient. A frame whose softmax is not finite makes both NaN. The gradient is zero past a row's
// frames.
template <class T>
std::vector<double> ctc_losses(const CtcBatch<T>& batch);

}  // namespace rnnfast
