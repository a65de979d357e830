#include "cpu/cluster/projected_search.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace rnnfast {
namespace {

// A sum of this many products is wrong by at most the result times the sum of their magnitudes.
template <class T>
T rounding_of(Index terms) {
  return std::numeric_limits<T>::epsilon() / 2 * static_cast<T>(terms + 16);
}

}  // namespace

// One thread's buffers for assigning points, a chunk of consecutive points at a time.
template <class T>
class ProjectedSearch<T>::Chunk {
 public:
  Chunk(ProjectedSearch& owner, Index rows, std::span<const T> drifts)
      : owner_(owner),
        drifts_(drifts),
        scorer_(owner.projected_centres_, rows, width_),
        candidates_(width_) {}

  void operator()(Index first, Index end) {
    rows_.resize(end - first);
    std::iota(rows_.begin(), rows_.end(), first);
    scorer_.load(rows_);
    const Matrix<const T> scores = scorer_.scores(0, width_);
    for (Index index = 0; index < end - first; ++index) {
      if (first + index + 1 < end) owner_.points_.prefetch(first + index + 1);
      assign(first + index, scores.data + index * scores.stride, scorer_.norm(index));
    }
  }

 private:
  // A score plus `norm` is a projected squared distance.
  void assign(Index point, const T* scores, T norm) {
    std::int32_t& label = owner_.labels_[point];
    const bool is_known = std::exchange(owner_.is_known_[point], 1) != 0;
    if (!is_known) {
      Ranking<T> ranking;
      kernel_.rank_rows({scores, 0}, 1, width_, &ranking);
      label = ranking.index;
    }
    const std::int32_t start = label;
    // A centre that stood still cannot have overtaken another that did.
    const bool stood_still = is_known && drifts_[start] == 0;
    const T length =
        kernel_.squared_distance(owner_.projected_.row(point).values, 0,
                                 owner_.projected_.row(point).values, owner_.rank_ + 1);
    const auto limit_for = [&](double squared) {
      return static_cast<T>(squared) * (1 + 3 * margin_) + 3 * margin_ * (length + norm) - norm;
    };
    double least = owner_.centres_.distance(point, start);
    T limit = limit_for(least);
    const Index count = kernel_.list_at_most(scores, width_, limit, candidates_.data());
    for (const std::int32_t centre : std::span(candidates_).first(count)) {
      if (centre == start || centre >= owner_.centres_.count() || scores[centre] > limit ||
          (stood_still && drifts_[centre] == 0)) {
        continue;
      }
      const double squared = owner_.centres_.distance(point, centre);
      if (std::pair(squared, centre) >= std::pair(least, label)) continue;
      label = centre;
      limit = limit_for(least = squared);
    }
  }

  ProjectedSearch& owner_;
  std::span<const T> drifts_;
  const DistanceKernels<T>& kernel_ = kernels<T>().distance;
  Index width_ = owner_.centres_.padded_count();
  // Rounding raises a projected squared distance by at most this times the squared lengths of the
  // point and the centre. The second is at most twice the first plus twice the squared distance.
  T margin_ =
      (4 * std::sqrt(static_cast<T>(owner_.rank_)) + 8) * rounding_of<T>(owner_.points_.columns);
  Scorer<T> scorer_;
  std::vector<Index> rows_;
  std::vector<std::int32_t> candidates_;
};

template <class T>
ProjectedSearch<T>::ProjectedSearch(const Centres<T>& centres, std::int32_t* labels,
                                    Matrix<const T> basis, Index rank)
    : Search<T>(centres, labels),
      rank_(rank),
      panel_stride_((points_.columns | 1) * kPanel<T>),
      basis_(allocate<T>(ceil_div(rank, kPanel<T>), panel_stride_)),
      values_(allocate<T>(points_.rows, rank + 1)),
      projected_{points_.rows, rank + 1, values_.get()},
      projected_centres_(projected_, centres.count()),
      is_known_(points_.rows) {
  kernels<T>().pack_transposed(basis, rank, points_.columns, {basis_.get(), panel_stride_});
  project(points_, values_.get());
}

template <class T>
void ProjectedSearch<T>::project(const Points<T>& points, T* to) const {
  const Index rows = Scorer<T>::chunk_rows(points, rank_);
  const Index stride = (ceil_div(points.columns, kPanel<T>) | 1) * kPanel<T>;
  for_each_chunk(points.rows, rows, (rank_ + kElementWork) * points.columns, [&] {
    return [&, centred = allocate<T>(rows, stride), norms = std::vector<T>(rows),
            chosen = std::vector<Index>()](Index first, Index end) mutable {
      chosen.resize(end - first);
      std::iota(chosen.begin(), chosen.end(), first);
      points.centre_rows(chosen, centres_.origin(), {centred.get(), stride}, norms.data());
      GemmArgs<T> args{{to + first * (rank_ + 1), rank_ + 1}, {}, end - first, rank_, 1};
      args.factors[0] = {centred.get(), stride, 1, {basis_.get(), panel_stride_}, points.columns};
      kernels<T>().full.multiply(args);
      for (Index index = 0; index < end - first; ++index) {
        T* const row = args.out.data + index * args.out.stride;
        // The remainder is rounded up, because a longer one can only make the bound weaker.
        const T slack = (2 * std::sqrt(static_cast<T>(rank_)) + 2) * rounding_of<T>(points.columns);
        const T projected = kernels<T>().distance.squared_distance(row, 0, row, rank_);
        row[rank_] = std::sqrt(std::max(norms[index] * (1 + slack) - projected, T{0}));
      }
    };
  });
}

template <class T>
void ProjectedSearch<T>::update(std::span<const T> drifts) {
  project({centres_.count(), points_.columns, centres_.row(0)}, projected_centres_.row(0));
  projected_centres_.prepare();
  const Index width = centres_.padded_count();
  const Index rows = Scorer<T>::chunk_rows(projected_, width);
  for_each_chunk(points_.rows, rows, width * (rank_ + kElementWork),
                 [&] { return Chunk(*this, rows, drifts); });
}

template class ProjectedSearch<float>;
template class ProjectedSearch<double>;

}  // namespace rnnfast
