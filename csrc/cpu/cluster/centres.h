// The centres, packed for GEMM, and the distances from points to them.
//
// The expansion |x - c|^2 = |x|^2 - 2 x.c + |c|^2 is fast but suffers from cancellation. Dense data
// is therefore first translated so that the origin is amid the centres, and any result that
// rounding could still affect is recomputed from the differences.
#pragma once

#include "cpu/cluster/points.h"
#include "platform/memory.h"

namespace rnnfast {

template <class T>
class Centres {
 public:
  // Leaves the centres uninitialised: write every row, in scaled units, and then call `prepare`.
  // `points` must outlive this object.
  Centres(const Points<T>& points, Index count);
  // Copies and scales `given`, which is (count, points.columns) in the caller's units.
  Centres(const Points<T>& points, Index count, const T* given);

  [[nodiscard]] const Points<T>& points() const { return points_; }
  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Index padded_count() const { return round_up(count_, kPanel<T>); }
  [[nodiscard]] T* row(Index centre) const { return values_.get() + centre * points_.columns; }
  [[nodiscard]] const T* origin() const { return origin_.data(); }
  [[nodiscard]] Matrix<const T> packed() const { return {packed_.get(), panel_stride_}; }
  [[nodiscard]] const T* norms() const { return norms_.data(); }

  // Sets the origin and packs all the centres.
  void prepare();
  // Packs again the centres whose entry in `shifts` is not 0, keeping the origin.
  void repack(std::span<const double> shifts);

  // Returns the squared distance without the GEMM's expansion, so that it is free of cancellation.
  [[nodiscard]] double distance(Index point, Index centre) const;

 private:
  template <class>
  friend class Scorer;

  const Points<T>& points_;
  const Kernels<T>& kernel_ = kernels<T>();
  Index count_;
  Memory<T> values_;
  Index panel_stride_;
  Memory<T> packed_;  // -2 (c - origin), in panels
  std::vector<T> origin_;
  std::vector<T> norms_;  // |c - origin|^2; infinite in the padding
  std::vector<double> exact_norms_;
};

// One thread's buffers for computing, by GEMM, the distances from a chunk of points to the centres.
template <class T>
class Scorer {
 public:
  // Returns how many points fit in the L2 cache together with their scores for `width` centres.
  static Index chunk_rows(const Points<T>& points, Index width);

  Scorer(const Centres<T>& centres, Index max_rows, Index max_width);

  void load(std::span<const Index> rows);
  // Returns |x - origin|^2 for a loaded row.
  [[nodiscard]] T norm(Index index) const { return norms_[index]; }
  // Returns the loaded rows' squared distances, minus `norm`, to `width` centres: a whole number of
  // panels. The result is valid until the next call.
  Matrix<const T> scores(Index first_centre, Index width);
  // Loads consecutive rows and returns their squared distances to all centres, each with a small
  // relative error. The result is valid until the next call.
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
