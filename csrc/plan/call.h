// What a caller hands to a device's driver.
#pragma once

#include <span>

#include "plan/stack.h"

namespace rnnfast {

// Where a row of a block lies in the caller's sequence.
struct StepRow {
  Index step;
  Index row;
};

// Element (step, row, column) is data[step * step_stride + row * row_stride + column].
template <class T>
struct Sequence {
  T* data = nullptr;
  Index step_stride = 0;
  Index row_stride = 0;
};

// The shape and masks of a call. BPTT takes the same as the forward sweep.
struct Batch {
  Index steps = 0;
  Index rows = 0;
  std::span<const Index> lengths;       // one for each row, from 0 to `steps`; or empty
  Sequence<const std::uint8_t> resets;  // (steps, rows), for a plan with Mode::resets
  std::uint64_t seed = 0;               // of the masks
  Index first_step = 0;  // what the masks count step 0 as, in a segment of a longer call

  // A reset at step t lies between t - 1 and t, so a reversed pass meets it on reaching t - 1.
  [[nodiscard]] bool is_reset(StepRow position, bool reverse) const {
    const Index step = position.step + (reverse ? 1 : 0);
    return step < (lengths.empty() ? steps : lengths[position.row]) &&
           resets.data[step * resets.step_stride + position.row * resets.row_stride] != 0;
  }
};

// A sweep's arrays; in BPTT, their gradients. None may overlap another.
template <class T>
struct Arrays {
  // By kInputArray and the like, each (steps, rows, Plan::widths[i]). A sweep only reads its
  // sources, and writes all of its results, with zeros past each row's length.
  std::array<Sequence<T>, kSequenceArrays> sequences;
  // Contiguous, shaped as Plan::states, and updated in place.
  std::span<T* const> states;
};

}  // namespace rnnfast
