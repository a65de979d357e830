// Each point's nearest centre, found again as the centres move.
//
// Centres fall into groups. A point keeps an upper bound on the distance to its own centre and,
// for each group, a lower bound on the distance to any other, as in Yinyang K-means (Ding et al.
// 2015). A group is multiplied only with the points whose bounds overlap. The bounds allow for
// rounding and near ties are measured directly, so pruning never changes a label.
#pragma once

#include "cpu/cluster/centres.h"

namespace rnnfast {

template <class T>
class Assignment {
 public:
  // `labels` has an entry for each point. Without `prune`, no bounds are kept.
  Assignment(const Centres<T>& centres, std::int32_t* labels, bool prune);

  // `drifts` holds at least how far each centre has moved since the last call, and is empty in the
  // first. Of equally near centres, the first wins.
  void update(std::span<const T> drifts);
  // After the caller has changed a point's label.
  void invalidate_bounds(Index point);
  // Squared, to each point's own centre.
  void squared_distances(double* distances) const;

 private:
  class Chunk;

  const Centres<T>& centres_;
  const Points<T>& points_ = centres_.points();
  std::int32_t* labels_;
  Index group_width_;
  Index groups_;
  Memory<T> bounds_;  // for each point: the upper bound, then each group's lower bound
};

}  // namespace rnnfast
