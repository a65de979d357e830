#include "cpu/cluster/assignment.h"

#include <cmath>
#include <limits>

namespace rnnfast {
namespace {

using GroupSet = std::uint32_t;
constexpr Index kMostGroups = std::numeric_limits<GroupSet>::digits;

template <class T>
Index group_width(const Centres<T>& centres, bool prune) {
  // Narrower or shallower groups prune more, but their bookkeeping costs more than that saves.
  constexpr Index kNarrowest = 4 * kStrip<T>;
  constexpr Index kDepthPerGroup = 8;
  const Index most =
      prune ? std::min(centres.count() / kNarrowest, centres.points().depth() / kDepthPerGroup) : 1;
  return round_up(ceil_div(centres.count(), std::clamp<Index>(most, 1, kMostGroups)), kStrip<T>);
}

}  // namespace

// One thread's work on a run of points.
template <class T>
class Assignment<T>::Chunk {
 public:
  Chunk(const Assignment& owner, Index rows, std::span<const T> drifts,
        std::span<const T> group_drifts)
      : owner_(owner),
        drifts_(drifts),
        group_drifts_(group_drifts),
        scorer_(owner.centres_, rows, owner.group_width_),
        open_(rows),
        listed_(rows),
        fresh_(rows),
        leaders_(rows),
        seconds_(rows * groups_) {}

  void operator()(Index first, Index end) {
    const bool bounded = owner_.bounds_ && !drifts_.empty();
    const GroupSet all = ~GroupSet{0} >> (kMostGroups - groups_);
    bounded ? loosen(first, end) : void(std::ranges::fill(open_, all));
    Index count = list(first, end, all);
    for (Index index = 0; index < count && bounded && groups_ > 1; ++index) {
      constexpr Index kAhead = 4;
      if (index + kAhead < count) owner_.points_.prefetch(listed_[index + kAhead]);
      open_[listed_[index] - first] = tighten(listed_[index]);
    }
    std::ranges::fill(leaders_, Leader{});
    for (Index group = 0; group < groups_; ++group) {
      if (groups_ > 1) count = list(first, end, GroupSet{1} << group);
      rank(first, count, group);
    }
    if (groups_ > 1) count = list(first, end, all);
    for (Index index = 0; index < count; ++index) settle(listed_[index], listed_[index] - first);
  }

 private:
  static constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  // A point's nearest centre in the groups so far. Distances are squared.
  struct Leader {
    T least = kInfinity;
    T second = kInfinity;
    T norm = 0;
    std::int32_t centre = 0;
    std::int32_t group = 0;
  };

  [[nodiscard]] T* bounds(Index point) const {
    return owner_.bounds_.get() + point * (groups_ + 1);
  }

  // Moves the bounds with the centres, and opens the points whose bounds then overlap.
  void loosen(Index first, Index end) {
    const Index groups = groups_;
    T* upper = bounds(first);
    for (Index point = first; point < end; ++point, upper += groups + 1) {
      const T raised = *upper = (*upper + drifts_[owner_.labels_[point]]) * (1 + kEpsilon);
      GroupSet overlap = 0;
      for (Index group = 0; group < groups; ++group) {
        T& lower = upper[1 + group];
        lower = (lower - group_drifts_[group]) * (1 - kEpsilon);
        overlap |= GroupSet{lower <= raised};
      }
      open_[point - first] = overlap;
    }
  }

  // Measures the distance to the point's own centre, and returns the groups still not ruled out.
  GroupSet tighten(Index point) {
    T& upper = *bounds(point);
    const T* const lower = bounds(point) + 1;
    const std::int32_t label = owner_.labels_[point];
    upper = std::sqrt(static_cast<T>(owner_.centres_.distance(point, label)) * (1 + rounding_));
    GroupSet open = 0;
    for (Index group = 0; group < groups_; ++group)
      open |= GroupSet{lower[group] <= upper} << group;
    return open == 0
               ? 0
               : open | GroupSet{1} << (label / static_cast<std::int32_t>(owner_.group_width_));
  }

  Index list(Index first, Index end, GroupSet groups) {
    Index count = 0;
    for (Index point = first; point < end; ++point) {
      listed_[count] = point;
      count += (open_[point - first] & groups) != 0 ? 1 : 0;
    }
    return count;
  }

  void rank(Index first, Index count, Index group) {
    if (count == 0) return;
    const Index begin = group * owner_.group_width_;
    const Index width = std::min(owner_.group_width_, owner_.centres_.padded_count() - begin);
    scorer_.load(std::span(listed_).first(count));
    kernel_.distance.rank_rows(scorer_.scores(begin, width), count, width, fresh_.data());
    const bool bounded = owner_.bounds_ != nullptr;
    for (Index index = 0; index < count; ++index) {
      Leader& leader = leaders_[listed_[index] - first];
      const T norm = leader.norm = scorer_.norm(index);
      const T least = fresh_[index].least + norm;
      if (bounded) bounds(listed_[index])[1 + group] = lower_bound(least, norm);
      const T second = fresh_[index].second + norm;
      // Masks, as a branch here would often be mispredicted.
      const std::int32_t leads = -static_cast<std::int32_t>(least < leader.least);
      const auto pick = [&](std::int32_t next, std::int32_t kept) {
        return (next & leads) | (kept & ~leads);
      };
      leader.centre = pick(static_cast<std::int32_t>(begin + fresh_[index].index), leader.centre);
      leader.group = pick(static_cast<std::int32_t>(group), leader.group);
      leader.second = std::min({leader.second, second, std::max(leader.least, least)});
      leader.least = std::min(leader.least, least);
      seconds_[(listed_[index] - first) * groups_ + group] = second;
    }
  }

  [[nodiscard]] T lower_bound(T squared, T norm) const {
    return std::sqrt(std::max(squared * (1 - rounding_) - rounding_ * norm, T{0}));
  }

  void settle(Index point, Index slot) {
    const Leader& leader = leaders_[slot];
    const T error = rounding_ * (leader.norm + std::abs(leader.least));
    const T reach = leader.least + 2 * error;
    const bool clear = leader.second > reach;
    owner_.labels_[point] = clear ? leader.centre : nearest_directly(point, open_[slot], reach);
    if (!owner_.bounds_) return;
    *bounds(point) = std::sqrt(std::max(leader.least + error, T{0}));
    if (clear)
      bounds(point)[1 + leader.group] =
          lower_bound(seconds_[slot * groups_ + leader.group], leader.norm);
  }

  std::int32_t nearest_directly(Index point, GroupSet open, T reach) {
    std::pair<double, Index> best{kInfinity, 0};
    for (Index group = 0; group < groups_; ++group) {
      const T lower = owner_.bounds_ ? bounds(point)[1 + group] : 0;
      if ((open >> group & 1) == 0 || lower * lower > reach) continue;
      const Index end = std::min((group + 1) * owner_.group_width_, owner_.centres_.count());
      for (Index centre = group * owner_.group_width_; centre < end; ++centre) {
        best = std::min(best, {owner_.centres_.distance(point, centre), centre});
      }
    }
    return static_cast<std::int32_t>(best.second);
  }

  const Assignment& owner_;
  const Kernels<T>& kernel_ = kernels<T>();
  Index groups_ = owner_.groups_;
  // A squared distance from the product is off by at most this share of itself plus the norm.
  T rounding_ = std::min<T>(2 * kEpsilon * static_cast<T>(owner_.points_.depth() + 16), 0.25);
  std::span<const T> drifts_;
  std::span<const T> group_drifts_;
  Scorer<T> scorer_;
  std::vector<GroupSet> open_;
  std::vector<Index> listed_;
  std::vector<Ranking<T>> fresh_;
  std::vector<Leader> leaders_;
  std::vector<T> seconds_;  // for each point and group
};

template <class T>
Assignment<T>::Assignment(const Centres<T>& centres, std::int32_t* labels, bool prune)
    : centres_(centres),
      labels_(labels),
      group_width_(group_width(centres, prune)),
      groups_(ceil_div(centres.count(), group_width_)) {
  if (prune) bounds_ = allocate<T>(points_.rows, groups_ + 1);
}

template <class T>
void Assignment<T>::update(std::span<const T> drifts) {
  std::vector<T> group_drifts(groups_);
  for (Index centre = 0; centre < std::ssize(drifts); ++centre) {
    T& most = group_drifts[centre / group_width_];
    most = std::max(most, drifts[centre]);
  }
  const Index rows = Scorer<T>::chunk_rows(points_, group_width_);
  for_each_chunk(points_.rows, rows, centres_.padded_count() * (points_.depth() + kElementWork),
                 [&] { return Chunk(*this, rows, drifts, group_drifts); });
}

template <class T>
void Assignment<T>::forget(Index point) {
  if (bounds_) std::fill_n(bounds_.get() + point * (groups_ + 1), groups_ + 1, T{0});
}

template <class T>
void Assignment<T>::measure(double* distances) const {
  parallel_for(points_.rows, points_.depth() * kElementWork,
               [&](Index point) { distances[point] = centres_.distance(point, labels_[point]); });
}

template class Assignment<float>;
template class Assignment<double>;

}  // namespace rnnfast
