// Greedy k-means++ (Arthur and Vassilvitskii 2007).
#pragma once

#include "cpu/cluster/points.h"

namespace rnnfast {

// Chooses `count` points. Each is the best of `trials`, drawn in proportion to weight times squared
// distance. Weights are at most 1, and not all 0. Once every
// point with weight has been chosen, the rest repeat the first.
template <class T>
std::vector<Index> choose_seeds(const Points<T>& points, const double* weights, Index count,
                                Index trials, std::uint64_t seed);

}  // namespace rnnfast
