// Binds K-means and the Gaussian kernel on the CPU. Points arrive as a CSR tuple (values, starts,
// indices, columns); for a dense matrix, `starts` and `indices` are None.
#include "bindings/cpu/core.h"
#include "bindings/kmeans.h"
#include "cpu/cluster/assignment.h"
#include "cpu/cluster/lloyd.h"
#include "cpu/cluster/narrow_search.h"
#include "cpu/cluster/pairwise.h"
#include "cpu/cluster/projected_search.h"
#include "cpu/cluster/seeding.h"
#include "platform/processor.h"

namespace rnnfast {
namespace {

using PointArrays = std::tuple<py::array, py::object, py::object, Index>;

template <class T>
class CheckedPoints {
 public:
  explicit CheckedPoints(const PointArrays& arrays) {
    const auto& [values, starts, indices, columns] = arrays;
    points.columns = checked_columns(columns);
    if (starts.is_none()) {
      points.rows = values.ndim() > 0 ? values.shape(0) : 0;
      if (values.itemsize() > 2) {
        points.values = as_array<T>(values, "X", {points.rows, columns}).data();
      } else if (values.itemsize() == 1) {
        points.compact = Compact::kUint8;
        points.compact_values = as_array<std::uint8_t>(values, "X", {points.rows, columns}).data();
      } else {
        require(values.dtype().equal(py::dtype("float16")), "X must be uint8 or floats");
        points.compact = Compact::kFloat16;
        points.compact_values =
            as_array<std::uint16_t>(py::array(values).view("uint16"), "X", {points.rows, columns})
                .data();
      }
      return;
    }
    starts_ = copy_of<Index>(starts, "X.indptr");
    indices_ = copy_of<std::int32_t>(indices, "X.indices");
    require(!starts_.empty() && starts_[0] == 0 && std::ranges::is_sorted(starts_) &&
                starts_.back() <= std::ssize(indices_) && starts_.back() <= values.size(),
            "X is not a valid CSR matrix: its indptr does not fit its entries");
    require(std::ranges::all_of(indices_, [&](Index at) { return at >= 0 && at < points.columns; }),
            "X is not a valid CSR matrix: an index lies outside its columns");
    points.rows = std::ssize(starts_) - 1;
    points.values = as_array<T>(values, "X.data").data();
    points.starts = starts_.data();
    points.indices = indices_.data();
  }

  Points<T> points;

 private:
  std::vector<Index> starts_;
  std::vector<std::int32_t> indices_;
};

// Points and centres whose shapes have been checked against each other.
template <class T>
struct Problem : CheckedPoints<T> {
  Problem(const PointArrays& arrays, const py::array& centres)
      : CheckedPoints<T>(arrays),
        count(checked_centre_count(centres.ndim() > 0 ? centres.shape(0) : 0)),
        given(as_array<T>(centres, "centers", {count, this->points.columns}).data()) {}

  // Checks that all values are finite, chooses the scale, and runs body(centres), all without the
  // GIL.
  template <class Body>
  void solve(const Body& body, const Communicator& comm = {}) {
    without_gil([&] {
      const FloatMode mode(FloatMode::kKernels);
      Points<T>& points = this->points;
      T largest = 0;
      try {
        largest = largest_magnitude<T>({count, points.columns, given}, "centers");
      } catch (const std::invalid_argument&) {
        // Centres copied from X share its bad value, so report the row of X if it has one.
        largest_magnitude(points, "X");
        throw;
      }
      const T limit = magnitude_limit(largest);
      const double own = largest_magnitude(points, "X", comm.size == 1 ? largest : 0);
      // Every rank checks the global maximum, so that all throw together and none is left waiting.
      const auto anywhere = static_cast<T>(std::ranges::max(comm.all_gather({&own, 1})));
      require(anywhere <= limit, "X contains a value out of all proportion to the centres");
      points.scale = scale_for(std::max(largest, anywhere));
      Centres<T> centres(points, count, given);
      body(centres);
    });
  }

  void unscale(double* squared_distances) const {
    const double inverse = 1.0 / this->points.scale;
    std::for_each_n(squared_distances, this->points.rows,
                    [&](double& x) { x = x * inverse * inverse; });
  }

  Index count;
  const T* given;
};

py::object nearest(const PointArrays& arrays, const py::array& given) {
  return with_type_of(given, [&]<class T>(T) -> py::object {
    Problem<T> problem(arrays, given);
    auto labels = new_array<std::int32_t>({problem.points.rows});
    auto distances = new_array<double>({problem.points.rows});
    problem.solve(
        [&, to = labels.mutable_data(), squared = distances.mutable_data()](auto& centres) {
          Assignment<T> assignment(centres, to, false);
          assignment.update({});
          assignment.squared_distances(squared);
          problem.unscale(squared);
        });
    return py::make_tuple(labels, distances);
  });
}

py::object pairwise_values(const PointArrays& arrays, const py::array& given,
                           const py::object& sigma) {
  return with_type_of(given, [&]<class T>(T) -> py::object {
    Problem<T> problem(arrays, given);
    const double* const widths =
        sigma.is_none() ? nullptr : as_array<double>(sigma, "sigma", {problem.count}).data();
    auto out = new_array<T>({problem.points.rows, problem.count});
    problem.solve([&, to = out.mutable_data()](auto& centres) { pairwise(centres, widths, to); });
    return out;
  });
}

// Wraps a Python `Ranks`, which must outlive the result. The all-reduce takes the GIL.
Communicator communicator_of(py::handle ranks) {
  const auto index = ranks.attr("rank").cast<Index>();
  const auto count = ranks.attr("size").cast<Index>();
  require(0 <= index && index < count && count <= INT32_MAX, "the rank must be among the ranks");
  if (count == 1) return {};
  return {index, count, [ranks](std::span<double> values) {
            const FloatMode mode(python_float_mode);
            const py::gil_scoped_acquire held;
            const py::object total =
                ranks.attr("sum")(Array<double>(std::ssize(values), values.data()));
            std::copy_n(as_array<double>(total, "the sum", {std::ssize(values)}).data(),
                        values.size(), values.begin());
          }};
}

// Gives each point the first centre of its pair.
void start_in_pairs(py::handle pairs, Index rows, Index centres, std::int32_t* labels) {
  const std::vector<std::int32_t> given = copy_of<std::int32_t>(pairs, "pairs");
  require(std::ssize(given) == rows, "each row needs a pair");
  for (const std::int32_t pair : given) {
    require_in_range("a pair is", pair, 0, centres / 2 - 1);
    *labels++ = 2 * pair;
  }
}

template <class T>
Matrix<const T> checked_basis(const py::object& basis, const Points<T>& points) {
  if (basis.is_none()) return {};
  require(!points.is_sparse(), "only dense points can be projected");
  const auto rank = static_cast<Index>(py::len(basis));
  return {as_array<T>(basis, "basis", {rank, points.columns}).data(), points.columns};
}

py::object run_lloyd(const PointArrays& arrays, const py::array& given, py::handle point_weights,
                     py::handle earlier_masses, Index max_steps, double tolerance, bool spherical,
                     bool prune, py::handle ranks, const py::object& basis,
                     const py::object& pairs) {
  return with_type_of(given, [&]<class T>(T) -> py::object {
    Problem<T> problem(arrays, given);
    const Points<T>& points = problem.points;
    const Communicator comm = communicator_of(ranks);
    const std::vector<double> weights = checked_weights(point_weights, points.rows, comm.size == 1);
    Array<double> masses(problem.count,
                         as_array<double>(earlier_masses, "masses", {problem.count}).data());
    auto moved = new_array<T>({problem.count, points.columns});
    auto labels = new_array<std::int32_t>({points.rows});
    auto distances = new_array<double>({points.rows});
    const LloydArrays results{weights.data(), masses.mutable_data(), labels.mutable_data(),
                              distances.mutable_data()};
    if (!pairs.is_none()) start_in_pairs(pairs, points.rows, problem.count, results.labels);
    const Matrix<const T> directions = checked_basis(basis, points);
    const Index rank = basis.is_none() ? 0 : static_cast<Index>(py::len(basis));
    const auto search_of =
        [&, in_pairs = !pairs.is_none()](const Centres<T>& centres) -> std::unique_ptr<Search<T>> {
      if (in_pairs) return std::make_unique<PairSearch<T>>(centres, results.labels);
      if (rank > 0)
        return std::make_unique<ProjectedSearch<T>>(centres, results.labels, directions, rank);
      if (prune && NarrowSearch<T>::suits(points))
        return std::make_unique<NarrowSearch<T>>(centres, results.labels);
      return std::make_unique<Assignment<T>>(centres, results.labels, prune);
    };
    Index steps = 0;
    problem.solve(
        [&, to = moved.mutable_data()](auto& centres) {
          steps = lloyd(centres, *search_of(centres), {max_steps, tolerance, spherical, prune},
                        results, comm);
          std::transform(centres.row(0), centres.row(problem.count), to,
                         [inverse = 1 / points.scale](T value) { return value * inverse; });
          problem.unscale(results.distances);
        },
        comm);
    return py::make_tuple(moved, labels, distances, masses, steps);
  });
}

std::vector<Index> seeds(const PointArrays& arrays, py::handle point_weights, Index count,
                         Index trials, std::uint64_t seed) {
  const auto choose = [&]<class T>(T) {
    CheckedPoints<T> checked(arrays);
    Points<T>& points = checked.points;
    const std::vector<double> weights = checked_weights(point_weights, points.rows);
    check_seeding(count, trials);
    return without_gil([&] {
      const FloatMode mode(FloatMode::kKernels);
      points.scale = scale_for(largest_magnitude(points, "X"));
      return choose_seeds(points, weights.data(), count, trials, seed);
    });
  };
  return std::get<0>(arrays).itemsize() == sizeof(float) ? choose(float{}) : choose(double{});
}

}  // namespace

void bind_cluster(py::module_& module) {
  module.def("nearest", nearest);
  module.def("pairwise", pairwise_values);
  module.def("lloyd", run_lloyd);
  module.def("choose_seeds", seeds);
}

}  // namespace rnnfast
