// Computes the distance, or the Gaussian kernel, between every point and every centre.
#pragma once

#include "cpu/cluster/centres.h"

namespace rnnfast {

// Writes |x - c| to `out`, which is (points, centres). If `widths`, which is (centres), is not
// null, writes exp(-|x - c|^2 / (2 width^2)) instead. Both are in the caller's units.
template <class T>
void pairwise(const Centres<T>& centres, const double* widths, T* out);

}  // namespace rnnfast
