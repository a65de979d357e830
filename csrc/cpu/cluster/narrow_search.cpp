#include "cpu/cluster/narrow_search.h"

#include <limits>

namespace rnnfast {

template <class T>
NarrowSearch<T>::NarrowSearch(const Centres<T>& centres, std::int32_t* labels)
    : Search<T>(centres, labels), bounds_(allocate<T>(points_.rows, 2)) {}

template <class T>
void NarrowSearch<T>::update(std::span<const T> drifts) {
  static constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
  const T most = drifts.empty() ? 0 : std::ranges::max(drifts);
  const Index work = centres_.count() * (points_.columns + kElementWork);
  for_each_chunk(points_.rows, kChunkRows, work, [&] {
    return [&, listed = std::vector<Index>(kChunkRows),
            transposed = std::vector<T>((points_.columns + 3) * kNarrowRows<T>)](
               Index first, Index end) mutable {
      Index count = 0;
      T* bounds = bounds_.get() + 2 * first;
      for (Index point = first; point < end; ++point, bounds += 2) {
        listed[count] = point;
        if (drifts.empty()) {
          ++count;
          continue;
        }
        const T upper = bounds[0] = (bounds[0] + drifts[labels_[point]]) * (1 + kEpsilon);
        const T lower = bounds[1] = (bounds[1] - most) * (1 - kEpsilon);
        count += lower <= upper ? 1 : 0;
      }
      for (Index done = 0; done < count; done += kNarrowRows<T>) {
        assign(std::span(listed).subspan(done, std::min(kNarrowRows<T>, count - done)),
               transposed.data());
      }
    };
  });
}

template <class T>
void NarrowSearch<T>::assign(std::span<const Index> listed, T* transposed) const {
  constexpr Index kRows = kNarrowRows<T>;
  const Index columns = points_.columns;
  for (Index slot = 0; slot < std::ssize(listed); ++slot) {
    const T* const row = points_.row(listed[slot]).values;
    for (Index column = 0; column < columns; ++column)
      transposed[column * kRows + slot] = row[column];
  }
  T* const found = transposed + columns * kRows;
  kernels<T>().distance.nearest_of_lanes(transposed, columns, points_.scale, centres_.origin(),
                                         centres_.packed(), centres_.norms(), centres_.count(),
                                         found);
  for (Index slot = 0; slot < std::ssize(listed); ++slot) {
    const Index point = listed[slot];
    const T upper = bounds_.get()[2 * point] = found[kRows + slot];
    const T lower = bounds_.get()[2 * point + 1] = found[2 * kRows + slot];
    labels_[point] = static_cast<std::int32_t>(found[slot]);
    if (lower > upper) continue;
    // The overlap stays in the bounds, so the next update looks at this point again.
    std::pair<double, Index> best{centres_.distance(point, 0), 0};
    for (Index centre = 1; centre < centres_.count(); ++centre)
      best = std::min(best, {centres_.distance(point, centre), centre});
    labels_[point] = static_cast<std::int32_t>(best.second);
  }
}

template class NarrowSearch<float>;
template class NarrowSearch<double>;

}  // namespace rnnfast
