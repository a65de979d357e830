// Finds each point's nearest centre in many dimensions, where most of the variance lies along a few
// directions, as it does in real data.
//
// Points and centres are projected on those directions, and each gets one more column: the length
// of what the projection leaves out. A distance between two such rows is never more than the true
// one. So one narrow GEMM rules out every centre whose projected distance exceeds the true distance
// to a known centre, and the few that are left are measured in full. The labels are exact.
//
// Example: with 440 columns and 1,024 centres, 63 directions make the GEMM 7 times smaller.
#pragma once

#include "cpu/cluster/search.h"

namespace rnnfast {

template <class T>
class ProjectedSearch : public Search<T> {
 public:
  // `basis` has `rank` orthonormal rows. The points must be dense.
  ProjectedSearch(const Centres<T>& centres, std::int32_t* labels, Matrix<const T> basis,
                  Index rank);

  void update(std::span<const T> drifts) override;
  void forget(Index point) override { is_known_[point] = 0; }

 private:
  class Chunk;

  void project(const Points<T>& points, T* to) const;

  using Search<T>::centres_;
  using Search<T>::points_;
  using Search<T>::labels_;
  Index rank_;
  Index panel_stride_;
  Memory<T> basis_;  // in panels
  Memory<T> values_;
  Points<T> projected_;
  Centres<T> projected_centres_;
  // Whether each point's label was its nearest centre before the latest drifts.
  std::vector<std::uint8_t> is_known_;
};

}  // namespace rnnfast
