// A command is one operation on one row, with all its addresses worked out in advance.
#pragma once

#include "plan/program.h"

namespace rnnfast {

// A strip is as many columns of a product as one vector holds. Each has its own sum, and this many
// sums hide the latency of the multiply-adds and still fit in registers.
constexpr int kMaxStrips = 12;

// Products that read the same operands, such as an LSTM's four gates, merged into one loop. Each
// strip has its own addresses, so the products need not be adjacent in memory.
template <class T>
struct StripProduct {
  struct Factor {
    const T* left;
    Index depth;                               // in words
    std::array<const T*, kMaxStrips> weights;  // each strip's first, in a packed panel
  };
  std::vector<Factor> factors;
  std::array<const T*, kMaxStrips> addends;
  std::array<T*, kMaxStrips> results;
};

template <class T>
struct Command {
  using Function = void (*)(const Command&);

  Function function;
  Index columns;
  T* result;
  std::array<const T*, kMaxOperands> operands;
  const void* details;  // the arguments of any operation that is not pointwise
};

template <class T>
struct CommandKernels {
  Index lanes;       // the columns in a strip
  Index max_strips;  // the most that one product should have
  // These are indexed by Opcode. Their rows must be padded to whole vectors.
  std::array<typename Command<T>::Function, kOpcodes.size()> pointwise;
  // These copy a row to, and from, one that is padded to whole vectors.
  void (*copy_to_padded)(const T* from, Index columns, T* to);
  void (*copy_from_padded)(const T* from, Index columns, T* to);
};

}  // namespace rnnfast
