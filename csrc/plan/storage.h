// Gives each value of a Dataflow a buffer.
//
// A value that only its own stage reads is a temporary, and has none. A value that only its own
// step reads has one row for each batch row, which every step reuses (Rows::kStep). Any other has a
// row for each row of the time block (Rows::kBlock). What BPTT reads of the forward sweep is in
// Area::kSaved. The rest is in Area::kScratch, which every time block and pass reuses.
//
// A result takes the buffer of an input that nothing reads afterwards. So one buffer holds an LSTM
// gate's hoisted product, then its whole sum, and then its activation for BPTT.
//
// Example: a float32 GRU with 256 inputs and units, whose rows are padded to 272 floats. In
// inference, x, h and the gates r, z and n are kBlock: 5 × 272 = 1,360 floats for each block row.
// U_n h is kStep; with the incoming h, that is 544 floats for each batch row. Training moves those
// five and U_n h to Area::kSaved: 1,632 floats for each step of each sequence.
#pragma once

#include "plan/phases.h"
#include "plan/program.h"

namespace rnnfast {

class Storage {
 public:
  Storage(const Dataflow& flow, const Order& order, const std::vector<Index>& vector_starts,
          Index lanes);

  // Temporaries and constants have no buffer.
  [[nodiscard]] bool has_buffer(Value value) const { return buffers_[value].width > 0; }
  [[nodiscard]] const Buffer& of(Value value) const { return buffers_[value]; }
  [[nodiscard]] Buffer of(Value value, Range columns) const;
  [[nodiscard]] Extent size(Area area) const { return area == Area::kSaved ? saved_ : scratch_; }

 private:
  Buffer allocate(Area area, Rows rows, Index width);

  Index lanes_;
  std::vector<Buffer> buffers_;
  Extent scratch_;
  Extent saved_;
};

}  // namespace rnnfast
