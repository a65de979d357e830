// What a caller hands to the driver.
#pragma once

#include "cpu/schedule.h"

namespace rnnfast {

// The shape and masks of a call. BPTT takes the same as the forward sweep.
struct Batch {
  Index steps = 0;
  Index rows = 0;
  std::span<const Index> lengths;       // one for each row, from 0 to `steps`; or empty
  Sequence<const std::uint8_t> resets;  // (steps, rows), for a plan with Mode::resets
  std::uint64_t seed = 0;               // of the masks
  Index first_step = 0;  // what the masks count step 0 as, in a segment of a longer call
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
