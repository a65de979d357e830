// Rewrites a program so that its products run in a lower precision.
#pragma once

#include "plan/program.h"

namespace rnnfast {

// An int8 row starts with two words: its scale, and an offset for its accumulators.
constexpr Index kInt8Header = 2;
// A dot product of this many int8 values cannot overflow an int32.
constexpr Index kMaxInt8Depth = Index{1} << 17;

// Throws std::invalid_argument for an unknown name, or for a lower precision on float64.
Precision precision_named(const std::string& name, Index lanes);

// Throws std::invalid_argument if an int8 product would be deeper than kMaxInt8Depth.
void require_int8_widths(const Catalogue& catalogue);

// Lists, in each phase, the operands to convert once for all its tiles, and points the phase's
// products at the converted copies.
void narrow_products(Program& program, Precision precision, Index lanes);

}  // namespace rnnfast
