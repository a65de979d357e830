// Rewrites a program so that its products run in a lower precision.
#pragma once

#include "plan/program.h"

namespace rnnfast {

// Before a row's values, int8 keeps its scale and an offset for its sums.
constexpr Index kInt8Header = 2;
// So many products of two int8 still sum to an int32.
constexpr Index kMaxInt8Depth = Index{1} << 17;

// Throws std::invalid_argument for an unknown name, or where elements are not float32.
Precision precision_named(const std::string& name, Index lanes);

// Gives each phase a list of operands to narrow, once for all its tiles, and points its products at
// the copies.
void narrow_products(Program& program, Precision precision, Index lanes);

}  // namespace rnnfast
