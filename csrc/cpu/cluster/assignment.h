// The assignment step of K-means: finds each point's nearest centre, skipping the distances that
// the triangle inequality rules out, as in Yinyang K-means (Ding et al. 2015).
//
// The centres are split into groups. Each point keeps an upper bound on the distance to its own
// centre, and for each group a lower bound on the distance to that group's other centres. When the
// centres move, the upper bound grows by the drift of the point's centre, and each lower bound
// shrinks by the largest drift in its group. A group whose lower bound stays above the upper bound
// cannot hold a nearer centre, so the point is left out of that group's GEMM.
//
// Example: 256 float32 centres of 32 columns form 4 groups of 64. A point's centre is in group 0,
// and moves by 0.2.
//
//                  upper   lower bounds of groups 0 to 3
//   before         1.0     1.6  1.5  3.0  4.0
//   drift          0.2     0.3  0.4  0.1  0.2
//   after          1.2     1.3  1.1  2.9  3.8
//
// Group 1 overlaps (1.1 <= 1.2), so the distance to the point's own centre is computed. If it is
// 1.05, the label stands, at the cost of one distance instead of 256. If it is 1.15, group 1 and
// the point's own group are scored: 128 distances.
//
// The bounds are widened to allow for rounding, and near ties are recomputed from differences, so
// pruning never changes a label.
#pragma once

#include "cpu/cluster/search.h"

namespace rnnfast {

template <class T>
class Assignment : public Search<T> {
 public:
  // Without `prune`, no bounds are kept.
  Assignment(const Centres<T>& centres, std::int32_t* labels, bool prune);

  void update(std::span<const T> drifts) override;
  void forget(Index point) override;

 private:
  class Chunk;

  using Search<T>::centres_;
  using Search<T>::points_;
  using Search<T>::labels_;
  Index group_width_;
  Index groups_;
  Memory<T> bounds_;  // (points, 1 + groups): the upper bound, then the lower bounds
};

}  // namespace rnnfast
