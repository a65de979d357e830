// Resolves a program's buffers to addresses, for the rows being worked on: a whole time block, or
// one step of it.
#pragma once

#include "cpu/kernels/kernels.h"

namespace rnnfast {

template <class T>
struct RowWindow {
  std::array<T*, 4> areas{};  // base addresses, indexed by Area
  Index block_rows = 0;       // the row capacity that the areas were laid out for
  Index batch = 0;
  std::array<Index, 3> first_row{};  // indexed by Rows
  Index rows = 0;

  [[nodiscard]] Index first_block_row() const { return first_row[static_cast<int>(Rows::kBlock)]; }
  // Returns the window on some of these rows.
  [[nodiscard]] RowWindow narrowed_to(Range part) const {
    RowWindow result = *this;
    for (Index& first : result.first_row) first += part.begin;
    result.rows = part.size();
    return result;
  }

  [[nodiscard]] T* start_of(const Buffer& buffer) const {
    return areas[static_cast<int>(buffer.area)] + buffer.start.at(block_rows, batch);
  }
  [[nodiscard]] Matrix<T> at(const Buffer& buffer, Index column = 0) const {
    return {start_of(buffer) + first_row[static_cast<int>(buffer.rows)] * buffer.stride + column,
            buffer.stride};
  }
  [[nodiscard]] Matrix<const T> read(const Buffer& buffer, Index column = 0) const {
    return {at(buffer, column).data, buffer.stride};
  }

  // Returns the arguments for all the columns of a layer norm.
  [[nodiscard]] NormArgs<T> norm_args(const NormOp& op) const {
    NormArgs<T> args;
    args.part_count = 0;
    args.rows = rows;
    args.scale = at(op.scale);
    args.write_scale = true;
    for (const auto& [input, normalised, gain, addend, output] : op.parts) {
      args.parts[args.part_count++] = {output.width,
                                       0,
                                       round_up(output.width, kPanel<T>),
                                       at(input),
                                       at(normalised),
                                       at(gain).data,
                                       addend ? at(*addend) : Matrix<T>{},
                                       at(output)};
    }
    return args;
  }
};

}  // namespace rnnfast
