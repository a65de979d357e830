// The arguments that a device's driver takes for one call. The caller owns all the memory.
#pragma once

#include <span>

#include "plan/stack.h"

namespace rnnfast {

// A time step and a batch row of the caller's sequence.
struct StepRow {
  Index step;
  Index row;
};

// A view of a (steps, rows, width) array. Element (step, row, column) is
// data[step * step_stride + row * row_stride + column].
template <class T>
struct Sequence {
  T* data = nullptr;
  Index step_stride = 0;
  Index row_stride = 0;
};

// The shape and masks of a call. BPTT must be given the same Batch as the forward sweep.
struct Batch {
  Index steps = 0;
  Index rows = 0;
  std::span<const Index> lengths;       // (rows), each from 0 to `steps`; or empty
  Sequence<const std::uint8_t> resets;  // (steps, rows), for a plan with Mode::resets
  std::uint64_t seed = 0;               // seeds the dropout and zoneout masks
  // The masks number step 0 as this, so that a segment of a longer call draws the same masks.
  Index first_step = 0;
  int threads = 0;  // the most that the CPU may use, or 0 for the process's thread count

  // Returns whether the state is zeroed before this step. A reset at step t separates t - 1 from t,
  // so a reversed pass applies it on reaching t - 1.
  [[nodiscard]] bool is_reset(StepRow position, bool reverse) const {
    const Index step = position.step + (reverse ? 1 : 0);
    return step < (lengths.empty() ? steps : lengths[position.row]) &&
           resets.data[step * resets.step_stride + position.row * resets.row_stride] != 0;
  }
};

// The arrays of a sweep, or in BPTT their gradients. None may overlap another.
template <class T>
struct Arrays {
  // These are indexed by kInputArray and the like, and array i is (steps, rows, Plan::widths[i]). A
  // sweep never writes its inputs. It writes all of its outputs, with zeros past each row's length.
  std::array<Sequence<T>, kSequenceArrays> sequences;
  // State i is a contiguous (slots, rows, width) array, as in Plan::states[i]. It is updated in
  // place.
  std::span<T* const> states;
};

}  // namespace rnnfast
