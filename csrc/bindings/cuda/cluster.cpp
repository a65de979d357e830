// Binds K-means and the Gaussian kernel on the GPU. X and the kernel's result are GPU arrays of the
// caller's library; all other arrays are NumPy's.
#include "bindings/cuda/caller.h"
#include "bindings/kmeans.h"
#include "cuda/cluster/problem.h"

namespace rnnfast::gpu {
namespace {

// Points and centres whose shapes have been checked against each other.
template <class T>
class Checked {
 public:
  Checked(const py::object& library, const py::object& x) : caller(library) {
    const auto [rows, columns] = x.attr("shape").cast<std::pair<Index, Index>>();
    points = {caller.address<T>(x, "X", {rows, columns}), rows,
              static_cast<int>(checked_columns(columns))};
  }
  Checked(const py::object& library, const py::object& x, const py::array& centres)
      : Checked(library, x) {
    count = checked_centre_count(centres.ndim() > 0 ? centres.shape(0) : 0);
    centres_ = copy_of<T>(as_array<T>(centres, "centers", {count, points.columns}), "centers");
  }

  // Runs body(problem) without the GIL.
  template <class Body>
  auto solve(const Body& body) {
    return caller.run([&] {
      return body(Problem<T>(caller.queue(), points, std::move(centres_), [&] { caller.poll(); }));
    });
  }

  Caller caller;
  Points<T> points{};
  Index count = 0;

 private:
  std::vector<T> centres_;
};

py::object nearest(const py::object& library, const py::object& x, const py::array& centres) {
  return with_type_of(centres, [&]<class T>(T) -> py::object {
    Checked<T> checked(library, x, centres);
    Array<std::int32_t> labels(checked.points.rows);
    Array<double> distances(checked.points.rows);
    checked.solve([to = labels.mutable_data(), squared = distances.mutable_data()](
                      const auto& problem) { problem.nearest(to, squared); });
    return py::make_tuple(labels, distances);
  });
}

py::object pairwise(const py::object& library, const py::object& x, const py::array& centres,
                    const py::object& sigma) {
  return with_type_of(centres, [&]<class T>(T) -> py::object {
    Checked<T> checked(library, x, centres);
    std::vector<double> widths;
    if (!sigma.is_none()) {
      widths = copy_of<double>(as_array<double>(sigma, "sigma", {checked.count}), "sigma");
    }
    const auto out = checked.caller.template new_array<T>({checked.points.rows, checked.count});
    checked.solve([&](const auto& problem) { problem.pairwise(widths, out.second); });
    return out.first;
  });
}

py::object lloyd(const py::object& library, const py::object& x, const py::array& centres,
                 py::handle point_weights, py::handle earlier_masses, Index max_steps,
                 double tolerance, bool spherical, bool /*prune: every pair is measured*/) {
  return with_type_of(centres, [&]<class T>(T) -> py::object {
    Checked<T> checked(library, x, centres);
    const Index rows = checked.points.rows;
    const std::vector<double> weights = checked_weights(point_weights, rows);
    Array<double> masses(checked.count,
                         as_array<double>(earlier_masses, "masses", {checked.count}).data());
    Array<T> moved(Shape{checked.count, checked.points.columns});
    Array<std::int32_t> labels(rows);
    Array<double> distances(rows);
    const LloydArrays results{weights.data(), masses.mutable_data(), labels.mutable_data(),
                              distances.mutable_data()};
    const Index steps = checked.solve([&, to = moved.mutable_data()](const auto& problem) {
      return problem.lloyd({max_steps, tolerance, spherical}, results, to);
    });
    return py::make_tuple(moved, labels, distances, masses, steps);
  });
}

std::vector<Index> choose_seeds(const py::object& library, const py::object& x,
                                const py::dtype& dtype, py::handle point_weights, Index count,
                                Index trials, std::uint64_t seed) {
  return with_type_of(py::array(dtype, Shape{0}), [&]<class T>(T) {
    Checked<T> checked(library, x);
    const std::vector<double> weights = checked_weights(point_weights, checked.points.rows);
    check_seeding(count, trials);
    return checked.solve(
        [&](const auto& problem) { return problem.choose_seeds(weights, count, trials, seed); });
  });
}

}  // namespace

void bind_cluster(py::module_& module) {
  module.def("nearest", nearest);
  module.def("pairwise", pairwise);
  module.def("lloyd", lloyd);
  module.def("choose_seeds", choose_seeds);
}

}  // namespace rnnfast::gpu
