#include "cpu/cluster/centres.h"

#include <limits>
#include <numeric>

namespace rnnfast {

template <class T>
Centres<T>::Centres(const Points<T>& points, Index count)
    : points_(points),
      count_(count),
      values_(allocate<T>(count, points.columns)),
      panel_stride_((points.columns | 1) * kPanel<T>),
      packed_(allocate<T>(ceil_div(count, kPanel<T>), panel_stride_)),
      origin_(points.columns),
      norms_(padded_count(), std::numeric_limits<T>::infinity()),
      exact_norms_(count) {}

template <class T>
Centres<T>::Centres(const Points<T>& points, Index count, const T* given) : Centres(points, count) {
  parallel_for(count, points.columns * kElementWork, [&](Index centre) {
    const T* const from = given + centre * points.columns;
    std::transform(from, from + points.columns, row(centre), [&](T x) { return x * points.scale; });
  });
  prepare();
}

template <class T>
void Centres<T>::prepare() {
  // A far centre would drag a mean away from all the others. The median of a few is near enough.
  std::array<T, 15> few;
  const Index size = std::min<Index>(count_, std::ssize(few));
  for (Index column = 0; column < points_.columns && !points_.is_sparse(); ++column) {
    for (Index index = 0; index < size; ++index) few[index] = row(index * count_ / size)[column];
    std::nth_element(few.begin(), few.begin() + size / 2, few.begin() + size);
    origin_[column] = few[size / 2];
  }
  repack(std::vector<double>(count_, 1));
}

template <class T>
void Centres<T>::repack(std::span<const double> shifts) {
  constexpr Index kPiece = 256;
  const Index columns = points_.columns;
  parallel_for(ceil_div(count_, kPanel<T>), kPanel<T> * columns * kElementWork, [&](Index panel) {
    const Index first = panel * kPanel<T>;
    const Index rows = std::min(kPanel<T>, count_ - first);
    if (std::ranges::count(shifts.subspan(first, rows), 0) == rows) return;
    std::fill_n(&exact_norms_[first], rows, 0);
    std::array<T, kPanel<T> * kPiece> piece;
    for (Index column = 0; column < columns; column += kPiece) {
      const Index width = std::min(kPiece, columns - column);
      for (Index index = 0; index < rows; ++index) {
        const T* const from = row(first + index) + column;
        T* const to = &piece[index * kPiece];
        std::transform(from, from + width, &origin_[column], to,
                       [](T value, T origin) { return 2 * (origin - value); });
        exact_norms_[first + index] += std::transform_reduce(to, to + width, 0.0, std::plus<>(),
                                                             [](double x) { return x * x / 4; });
      }
      kernel_.pack_transposed({piece.data(), kPiece}, rows, width,
                              {packed_.get() + panel * panel_stride_ + column * kPanel<T>, 0});
    }
    for (Index centre = first; centre < first + rows; ++centre) {
      norms_[centre] = static_cast<T>(exact_norms_[centre]);
    }
  });
}

template <class T>
double Centres<T>::distance(Index point, Index centre) const {
  const auto [values, columns, size] = points_.row(point);
  const T* const to = row(centre);
  if (!points_.is_sparse()) {
    return kernel_.distance.squared_distance(values, points_.scale, to, size);
  }
  double inside = 0;
  double covered = 0;
  for (Index entry = 0; entry < size; ++entry) {
    const double other = to[columns[entry]];
    const double difference = values[entry] * points_.scale - other;
    inside += difference * difference;
    covered += other * other;
  }
  // `outside` is the centre's squared norm over the columns that the row lacks. It counts as zero
  // when it is within the rounding error of the sums.
  const double outside = exact_norms_[centre] - covered;
  const double rounding = static_cast<double>(size) * std::numeric_limits<double>::epsilon();
  return inside + (outside > rounding * covered ? outside : 0);
}

template <class T>
Index Scorer<T>::chunk_rows(const Points<T>& points, Index width) {
  constexpr Index kElements = (Index{512} << 10) / sizeof(T);
  const Index per_row = (points.is_sparse() ? 0 : points.columns) + 2 * width;
  return std::clamp<Index>(kElements / per_row / kPanel<T>, 1, 256 / kPanel<T>) * kPanel<T>;
}

template <class T>
Scorer<T>::Scorer(const Centres<T>& centres, Index max_rows, Index max_width)
    : centres_(centres),
      norms_(max_rows),
      centred_stride_(points_.is_sparse() ? 0
                                          : (ceil_div(points_.columns, kPanel<T>) | 1) * kPanel<T>),
      centred_(allocate<T>(max_rows, centred_stride_)),
      scores_(allocate<T>(max_rows, max_width)) {}

template <class T>
void Scorer<T>::load(std::span<const Index> rows) {
  if (std::ranges::equal(rows, rows_)) return;
  rows_.assign(rows.begin(), rows.end());
  if (!points_.is_sparse()) {
    points_.centre_rows(rows, centres_.origin(), {centred_.get(), centred_stride_}, norms_.data());
    return;
  }
  std::ranges::transform(rows, norms_.begin(), [&](Index index) {
    const SparseRow<T> row = points_.row(index);
    return std::transform_reduce(row.values, row.values + row.size, T{0}, std::plus<>(),
                                 [&](T x) { return (x * points_.scale) * (x * points_.scale); });
  });
}

template <class T>
Matrix<const T> Scorer<T>::scores(Index first_centre, Index width) {
  const Index stride = centres_.panel_stride_;
  const Matrix<const T> panels{centres_.packed_.get() + first_centre / kPanel<T> * stride, stride};
  const T* const norms = &centres_.norms_[first_centre];
  if (points_.is_sparse()) {
    for (Index index = 0; index < std::ssize(rows_); ++index) {
      kernel_.distance.sparse_gemv(points_.row(rows_[index]), points_.scale, panels,
                                   width / kPanel<T>, norms, scores_.get() + index * width);
    }
  } else {
    GemmArgs<T> args;
    args.out = {scores_.get(), width};
    args.addend = {norms, 0};
    args.rows = std::ssize(rows_);
    args.columns = width;
    args.factor_count = 1;
    args.factors[0] = {centred_.get(), centred_stride_, 1, panels, points_.columns};
    kernel_.full.multiply(args);
  }
  return {scores_.get(), width};
}

template <class T>
Matrix<const T> Scorer<T>::distances(Index first_row, Index end_row) {
  // A squared distance below this fraction of the point's squared norm has lost too many bits to
  // cancellation, so it is recomputed.
  constexpr T kCancellationLimit = 0x1p-7;
  std::vector<Index> rows(end_row - first_row);
  std::iota(rows.begin(), rows.end(), first_row);
  load(rows);
  const Index width = centres_.padded_count();
  scores(0, width);
  for (Index index = 0; index < std::ssize(rows); ++index) {
    T* const row = scores_.get() + index * width;
    const T recompute_below = kCancellationLimit * norm(index);
    if (kernel_.distance.shift_row(row, width, norm(index)) >= recompute_below) continue;
    for (Index centre = 0; centre < centres_.count(); ++centre) {
      if (row[centre] < recompute_below)
        row[centre] = static_cast<T>(centres_.distance(rows[index], centre));
    }
  }
  return {scores_.get(), width};
}

template class Centres<float>;
template class Centres<double>;
template class Scorer<float>;
template class Scorer<double>;

}  // namespace rnnfast
