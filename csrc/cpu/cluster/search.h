// What Lloyd's algorithm needs of a search for each point's nearest centre.
#pragma once

#include "cpu/cluster/centres.h"

namespace rnnfast {

template <class T>
class Search {
 public:
  // `labels` is (points), and is written by `update`. It and `centres` must outlive this object.
  Search(const Centres<T>& centres, std::int32_t* labels) : centres_(centres), labels_(labels) {}
  Search(const Search&) = delete;
  Search& operator=(const Search&) = delete;
  virtual ~Search() = default;

  // Assigns every point. `drifts` bounds how far each centre has moved since the last call, and is
  // empty on the first call. A tie goes to the centre with the lowest index.
  virtual void update(std::span<const T> drifts) = 0;
  // Call this after changing a point's label, so that the next update assumes nothing about it.
  virtual void forget(Index /*point*/) {}
  // Returns whether any point may be moved to an empty cluster.
  [[nodiscard]] virtual bool allows_relocation() const { return true; }

  // Writes each point's squared distance to its centre into `distances`, which is (points).
  void squared_distances(double* distances) const {
    parallel_for(points_.rows, points_.depth() * kElementWork,
                 [&](Index point) { distances[point] = centres_.distance(point, labels_[point]); });
  }

 protected:
  const Centres<T>& centres_;
  const Points<T>& points_ = centres_.points();
  std::int32_t* labels_;
};

// Lets each point choose only between the centres 2k and 2k + 1, one of which is its label. That
// halves every cluster at once.
template <class T>
class PairSearch : public Search<T> {
 public:
  using Search<T>::Search;

  void update(std::span<const T> /*drifts*/) override {
    parallel_for(this->points_.rows, 2 * this->points_.depth() * kElementWork, [&](Index point) {
      const std::int32_t first = this->labels_[point] & ~1;
      const bool second_is_nearer =
          this->centres_.distance(point, first + 1) < this->centres_.distance(point, first);
      this->labels_[point] = first + (second_is_nearer ? 1 : 0);
    });
  }
  [[nodiscard]] bool allows_relocation() const override { return false; }
};

}  // namespace rnnfast
