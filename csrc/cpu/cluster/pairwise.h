// A value for each point and centre: their distance, or a Gaussian of it.
#pragma once

#include "cpu/cluster/centres.h"

namespace rnnfast {

// Writes |x - c|, or with `widths`, exp(-|x - c|^2 / (2 width^2)). Both are in the caller's units.
template <class T>
void pairwise(const Centres<T>& centres, const double* widths, T* out);

}  // namespace rnnfast
