// Finds each point's nearest centre in few dimensions.
//
// A narrow row fills little of a vector, and its product with the centres costs less than finding
// the least of the results. So each lane of a vector holds a point of its own, which leaves no sum
// or minimum across lanes. Each point keeps an upper bound on the distance to its centre, and one
// lower bound for all the others (Hamerly 2010). Bounds and ties are treated as in assignment.h.
#pragma once

#include "cpu/cluster/search.h"

namespace rnnfast {

template <class T>
class NarrowSearch : public Search<T> {
 public:
  static bool suits(const Points<T>& points) {
    return !points.is_sparse() && points.columns <= kMaxNarrowColumns;
  }
  NarrowSearch(const Centres<T>& centres, std::int32_t* labels);

  void update(std::span<const T> drifts) override;
  void forget(Index point) override { bounds_.get()[2 * point + 1] = 0; }

 private:
  static constexpr Index kChunkRows = 1024;
  void assign(std::span<const Index> listed, T* transposed) const;

  using Search<T>::centres_;
  using Search<T>::points_;
  using Search<T>::labels_;
  Memory<T> bounds_;  // (points, 2): the upper bound and the lower bound
};

}  // namespace rnnfast
