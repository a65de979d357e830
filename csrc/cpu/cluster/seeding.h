// Chooses the first centres by greedy k-means++ (Arthur and Vassilvitskii 2007).
#pragma once

#include "cpu/cluster/points.h"

namespace rnnfast {

// Returns the indices of `count` points. Each is the best of `trials` candidates, drawn in
// proportion to weight times squared distance. `weights` is (points), at most 1 and not all 0. Once
// every point of nonzero weight has been chosen, the remaining seeds repeat the first.
template <class T>
std::vector<Index> choose_seeds(const Points<T>& points, const double* weights, Index count,
                                Index trials, std::uint64_t seed);

}  // namespace rnnfast
