// Centres, packed for the product, and the distances from points to them.
//
// |x - c|^2 = |x|^2 - 2 x.c + |c|^2 is fast but cancels. Dense points are therefore moved to an
// origin among the centres first, and whatever the rounding could still decide is measured again
// from the differences.
#pragma once

#include "cpu/cluster/points.h"
#include "platform/memory.h"

namespace rnnfast {

template <class T>
class Centres {
 public:
  // Write every row, in the points' units, and then call `prepare`.
  Centres(const Points<T>& points, Index count);
  // From `count` rows in the caller's units.
  Centres(const Points<T>& points, Index count, const T* given);

  [[nodiscard]] const Points<T>& points() const { return points_; }
  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Index padded_count() const { return round_up(count_, kPanel<T>); }
  [[nodiscard]] T* row(Index centre) const { return values_.get() + centre * points_.columns; }

  void prepare();
  // After a change to the rows whose shift is not 0. It keeps the origin.
  void repack(std::span<const double> shifts);

  // Squared, and free of cancellation.
  [[nodiscard]] double distance(Index point, Index centre) const;

 private:
  template <class>
  friend class Scorer;

  const Points<T>& points_;
  const Kernels<T>& kernel_ = kernels<T>();
  Index count_;
  Memory<T> values_;
  Index panel_stride_;
  Memory<T> packed_;  // -2 (c - origin)
  std::vector<T> origin_;
  std::vector<T> norms_;  // |c - origin|^2; infinite in the padding
  std::vector<double> exact_norms_;
};

// One thread's products of some points with the centres.
template <class T>
class Scorer {
 public:
  // Rows that stay in the second-level cache, beside their scores for `width` centres.
  static Index chunk_rows(const Points<T>& points, Index width);

  Scorer(const Centres<T>& centres, Index max_rows, Index max_width);

  void load(std::span<const Index> rows);
  // |x - origin|^2 of a loaded row.
  [[nodiscard]] T norm(Index index) const { return norms_[index]; }
  // The squared distances less `norm`, to whole strips of centres.
  Matrix<const T> scores(Index first_centre, Index width);
  // Loads consecutive rows, and gives their squared distances to all centres, each to a small
  // share of its own size.
  Matrix<const T> distances(Index first_row, Index end_row);

 private:
  const Centres<T>& centres_;
  const Points<T>& points_ = centres_.points_;
  const Kernels<T>& kernel_ = centres_.kernel_;
  std::vector<Index> rows_;
  std::vector<T> norms_;
  Index centred_stride_;
  Memory<T> centred_;
  Memory<T> scores_;
};

}  // namespace rnnfast
