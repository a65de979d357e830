#include "cpu/cluster/assignment.h"

#include <bit>
#include <cmath>
#include <limits>
#include <optional>

namespace rnnfast {
namespace {

using GroupSet = std::uint32_t;
constexpr Index kMaxGroups = std::numeric_limits<GroupSet>::digits;

template <class T>
Index group_width(const Centres<T>& centres, bool prune) {
  // Smaller groups prune more, but with fewer centres or columns per group than this, keeping the
  // bounds costs more than it saves.
  constexpr Index kNarrowest = 4 * kPanel<T>;
  constexpr Index kDepthPerGroup = 8;
  const Index most =
      prune ? std::min(centres.count() / kNarrowest, centres.points().depth() / kDepthPerGroup) : 1;
  return round_up(ceil_div(centres.count(), std::clamp<Index>(most, 1, kMaxGroups)), kPanel<T>);
}

}  // namespace

// One thread's buffers for assigning points, a chunk of consecutive points at a time.
template <class T>
class Assignment<T>::Chunk {
 public:
  Chunk(const Assignment& owner, Index rows, std::span<const T> drifts,
        std::span<const T> group_drifts, const Centres<T>* moved)
      : owner_(owner),
        drifts_(drifts),
        group_drifts_(group_drifts),
        scorer_(owner.centres_, rows, owner.group_width_),
        candidate_groups_(rows),
        listed_(rows),
        rankings_(rows),
        nearest_(rows),
        seconds_(rows * groups_) {
    if (moved == nullptr) return;
    moved_width_ = moved->padded_count();
    moved_scorer_.emplace(*moved, rows, moved_width_);
  }

  void operator()(Index first, Index end) {
    const bool bounded = owner_.bounds_ && !drifts_.empty();
    const GroupSet all = ~GroupSet{0} >> (kMaxGroups - groups_);
    bounded ? update_bounds(first, end) : void(std::ranges::fill(candidate_groups_, all));
    Index count = list_points(first, end, all);
    for (Index index = 0; index < count && bounded && groups_ > 1; ++index) {
      constexpr Index kPrefetchDistance = 4;
      if (index + kPrefetchDistance < count)
        owner_.points_.prefetch(listed_[index + kPrefetchDistance]);
      candidate_groups_[listed_[index] - first] = tighten_upper_bound(listed_[index]);
    }
    if (moved_scorer_) rule_out_moved(*moved_scorer_, first, end);
    if (bounded && groups_ > 1) widen_common_groups(first, end);
    std::ranges::fill(nearest_, Nearest{});
    for (Index group = 0; group < groups_; ++group) {
      if (groups_ > 1) count = list_points(first, end, GroupSet{1} << group);
      score_group(first, count, group);
    }
    if (groups_ > 1) count = list_points(first, end, all);
    for (Index index = 0; index < count; ++index)
      assign_label(listed_[index], listed_[index] - first);
  }

 private:
  static constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  // A point's nearest centre among the groups scored so far. `least` and `second` are squared
  // distances.
  struct Nearest {
    T least = kInfinity;
    T second = kInfinity;
    T norm = 0;
    std::int32_t centre = 0;
    std::int32_t group = 0;
  };

  [[nodiscard]] T* bounds(Index point) const {
    return owner_.bounds_.get() + point * (groups_ + 1);
  }

  // Loosens the bounds by the centres' drift, and marks the points whose bounds then overlap.
  void update_bounds(Index first, Index end) {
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
      candidate_groups_[point - first] = overlap;
    }
  }

  // Replaces the upper bound with the exact distance to the point's centre. Returns the groups that
  // could still hold a nearer centre, together with the point's own.
  GroupSet tighten_upper_bound(Index point) {
    T& upper = *bounds(point);
    const T* const lower = bounds(point) + 1;
    const std::int32_t label = owner_.labels_[point];
    upper = std::sqrt(static_cast<T>(owner_.centres_.distance(point, label)) * (1 + rounding_));
    GroupSet candidates = 0;
    for (Index group = 0; group < groups_; ++group)
      candidates |= GroupSet{lower[group] <= upper} << group;
    return candidates == 0
               ? 0
               : candidates | GroupSet{1}
                                  << (label / static_cast<std::int32_t>(owner_.group_width_));
  }

  // If a point's centre stood still, only one that moved can have overtaken it. This settles the
  // points for which none has, where that takes fewer distances than their groups would.
  void rule_out_moved(Scorer<T>& scorer, Index first, Index end) {
    Index count = 0;
    for (Index point = first; point < end; ++point) {
      const Index width = std::popcount(candidate_groups_[point - first]) * owner_.group_width_;
      if (width > moved_width_ && drifts_[owner_.labels_[point]] == 0 && *bounds(point) > 0)
        listed_[count++] = point;
    }
    if (count == 0) return;
    scorer.load(std::span(listed_).first(count));
    kernel_.distance.rank_rows(scorer.scores(0, moved_width_), count, moved_width_,
                               rankings_.data());
    for (Index index = 0; index < count; ++index) {
      T* const lower = bounds(listed_[index]) + 1;
      const T to_moved =
          lower_bound(rankings_[index].least + scorer.norm(index), scorer.norm(index));
      if (to_moved <= *bounds(listed_[index])) continue;
      candidate_groups_[listed_[index] - first] = 0;
      for (Index group = 0; group < groups_; ++group) {
        // The bound from before the drift still holds for the centres that stood still.
        const T before =
            (lower[group] + group_drifts_[group] * (1 - 4 * kEpsilon)) * (1 - kEpsilon);
        lower[group] = std::max(lower[group], std::min(before, to_moved));
      }
    }
  }

  // A group that nearly all the unsettled points need is given to all of them. The rows are then
  // loaded once for every such group, and the bounds get tighter.
  void widen_common_groups(Index first, Index end) {
    const Index unsettled = list_points(first, end, ~GroupSet{0});
    GroupSet common = 0;
    for (Index group = 0; group < groups_; ++group) {
      if (5 * list_points(first, end, GroupSet{1} << group) > 4 * unsettled)
        common |= GroupSet{1} << group;
    }
    for (GroupSet& candidates : candidate_groups_) candidates |= candidates != 0 ? common : 0;
  }

  // Lists the points that have a candidate among `groups`, and returns how many there are.
  Index list_points(Index first, Index end, GroupSet groups) {
    Index count = 0;
    for (Index point = first; point < end; ++point) {
      listed_[count] = point;
      count += (candidate_groups_[point - first] & groups) != 0 ? 1 : 0;
    }
    return count;
  }

  // Scores the listed points against one group by GEMM, and updates their nearest centres.
  void score_group(Index first, Index count, Index group) {
    if (count == 0) return;
    const Index begin = group * owner_.group_width_;
    const Index width = std::min(owner_.group_width_, owner_.centres_.padded_count() - begin);
    scorer_.load(std::span(listed_).first(count));
    kernel_.distance.rank_rows(scorer_.scores(begin, width), count, width, rankings_.data());
    const bool bounded = owner_.bounds_ != nullptr;
    for (Index index = 0; index < count; ++index) {
      Nearest& nearest = nearest_[listed_[index] - first];
      const T norm = nearest.norm = scorer_.norm(index);
      const T least = rankings_[index].least + norm;
      if (bounded) bounds(listed_[index])[1 + group] = lower_bound(least, norm);
      const T second = rankings_[index].second + norm;
      // Bit masks select the winner, because a branch here would often be mispredicted.
      const std::int32_t is_nearer = -static_cast<std::int32_t>(least < nearest.least);
      const auto pick = [&](std::int32_t next, std::int32_t kept) {
        return (next & is_nearer) | (kept & ~is_nearer);
      };
      nearest.centre =
          pick(static_cast<std::int32_t>(begin + rankings_[index].index), nearest.centre);
      nearest.group = pick(static_cast<std::int32_t>(group), nearest.group);
      nearest.second = std::min({nearest.second, second, std::max(nearest.least, least)});
      nearest.least = std::min(nearest.least, least);
      seconds_[(listed_[index] - first) * groups_ + group] = second;
    }
  }

  [[nodiscard]] T lower_bound(T squared, T norm) const {
    return std::sqrt(std::max(squared * (1 - rounding_) - rounding_ * norm, T{0}));
  }

  // Stores the label and bounds. A lead within the rounding error is checked from differences.
  void assign_label(Index point, Index slot) {
    const Nearest& nearest = nearest_[slot];
    const T error = rounding_ * (nearest.norm + std::abs(nearest.least));
    const T tie_limit = nearest.least + 2 * error;
    const bool is_decisive = nearest.second > tie_limit;
    owner_.labels_[point] =
        is_decisive ? nearest.centre : nearest_directly(point, candidate_groups_[slot], tie_limit);
    if (!owner_.bounds_) return;
    *bounds(point) = std::sqrt(std::max(nearest.least + error, T{0}));
    if (is_decisive)
      bounds(point)[1 + nearest.group] =
          lower_bound(seconds_[slot * groups_ + nearest.group], nearest.norm);
  }

  std::int32_t nearest_directly(Index point, GroupSet candidates, T tie_limit) {
    std::pair<double, Index> best{kInfinity, 0};
    for (Index group = 0; group < groups_; ++group) {
      const T lower = owner_.bounds_ ? bounds(point)[1 + group] : 0;
      if ((candidates >> group & 1) == 0 || lower * lower > tie_limit) continue;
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
  // The error of a squared distance from the GEMM is at most rounding_ * (that distance + the
  // point's squared norm).
  T rounding_ = std::min<T>(2 * kEpsilon * static_cast<T>(owner_.points_.depth() + 16), 0.25);
  std::span<const T> drifts_;
  std::span<const T> group_drifts_;
  Scorer<T> scorer_;
  std::optional<Scorer<T>> moved_scorer_;
  Index moved_width_ = 0;
  std::vector<GroupSet> candidate_groups_;
  std::vector<Index> listed_;
  std::vector<Ranking<T>> rankings_;
  std::vector<Nearest> nearest_;
  std::vector<T> seconds_;  // (points, groups): each group's second smallest squared distance
};

template <class T>
Assignment<T>::Assignment(const Centres<T>& centres, std::int32_t* labels, bool prune)
    : Search<T>(centres, labels),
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
  const Index count = std::ssize(drifts) - std::ranges::count(drifts, 0);
  std::unique_ptr<Centres<T>> moved;
  if (groups_ > 1 && !points_.is_sparse() && count > 0 && 2 * count <= centres_.count()) {
    moved = std::make_unique<Centres<T>>(points_, count);
    for (Index centre = 0, to = 0; centre < centres_.count(); ++centre) {
      if (drifts[centre] != 0) std::copy_n(centres_.row(centre), points_.columns, moved->row(to++));
    }
    moved->prepare();
  }
  const Index rows = Scorer<T>::chunk_rows(points_, group_width_);
  for_each_chunk(points_.rows, rows, centres_.padded_count() * (points_.depth() + kElementWork),
                 [&] { return Chunk(*this, rows, drifts, group_drifts, moved.get()); });
}

template <class T>
void Assignment<T>::forget(Index point) {
  if (bounds_) std::fill_n(bounds_.get() + point * (groups_ + 1), groups_ + 1, T{0});
}

template class Assignment<float>;
template class Assignment<double>;

}  // namespace rnnfast
