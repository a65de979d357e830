// Binds the losses, the optimiser steps and the other operations of a training step.
#include "cpu/optim/training.h"

#include <cmath>

#include "bindings/cpu/core.h"

namespace rnnfast {
namespace {

// The ids are copied, so that another thread cannot change one after it has been checked.
std::vector<Index> checked_ids(const py::array& given, const char* name, Index rows, Index lowest,
                               Index count) {
  const Array<Index> array = as_array<Index>(given, name, {rows});
  std::vector<Index> ids(array.data(), array.data() + rows);
  for (const Index id : ids) {
    if (id < lowest || id >= count)
      refuse_out_of_range(std::string(name) + " holds", id, 0, count - 1);
  }
  return ids;
}

template <class T>
Array<T> as_matrix(const py::array& given, const char* name) {
  if (given.ndim() != 2) throw py::value_error(std::string(name) + " must have two axes");
  return as_array<T>(given, name);
}

py::tuple cross_entropy(const py::array& given, const py::array& targets,
                        std::optional<double> gradient_scale) {
  return with_type_of(given, [&]<class T>(T) -> py::tuple {
    const Array<T> logits = as_matrix<T>(given, "logits");
    const Index classes = logits.shape(1);
    const auto ids = checked_ids(targets, "targets", logits.shape(0), -1, classes);
    std::optional<Array<T>> gradient;
    if (gradient_scale) gradient = new_array<T>(shape_of(logits));
    T* const written = gradient ? gradient->mutable_data() : nullptr;
    const double total = without_gil([&] {
      return Training<T>::cross_entropy(logits.data(), ids, classes,
                                        static_cast<T>(gradient_scale.value_or(0)), written);
    });
    return py::make_tuple(total, gradient);
  });
}

py::tuple squared_error(const py::array& given, const py::array& targets, double gradient_scale) {
  return with_type_of(given, [&]<class T>(T) -> py::tuple {
    const T* const a = as_array<T>(given, "outputs").data();
    const T* const b = as_array<T>(targets, "targets", shape_of(given)).data();
    Array<T> gradient = new_array<T>(shape_of(given));
    T* const written = gradient.mutable_data();
    const Index size = given.size();
    const double total = without_gil([&] {
      return Training<T>::squared_error(a, b, size, static_cast<T>(gradient_scale), written);
    });
    return py::make_tuple(total, gradient);
  });
}

double sum_of_squares(const std::vector<py::array>& arrays) {
  if (arrays.empty()) return 0;
  return with_type_of(arrays[0], [&]<class T>(T) {
    std::vector<std::span<const T>> spans;
    spans.reserve(arrays.size());
    for (const py::array& array : arrays) {
      spans.emplace_back(as_array<T>(array, "a gradient").data(), array.size());
    }
    return without_gil([&] { return Training<T>::sum_of_squares(spans); });
  });
}

// Each group holds one parameter's weight, followed by its optimiser moments.
using Groups = std::vector<std::vector<py::array>>;

// Runs one optimiser step. Returns the new groups, or nothing if a new value is not finite.
template <class T, class Args>
std::optional<Groups> step(const Args& args, const std::vector<py::array>& gradients,
                           const Groups& groups, std::size_t min_arrays, std::size_t max_arrays) {
  if (gradients.size() != groups.size()) throw py::value_error("each weight needs one gradient");
  Groups results(groups.size());
  std::vector<Update<T>> updates;
  for (std::size_t index = 0; index < groups.size(); ++index) {
    const auto& group = groups[index];
    if (group.size() < min_arrays || group.size() > max_arrays)
      throw py::value_error("wrong number of moments");
    const Shape shape = shape_of(group[0]);
    Update<T> update{
        as_array<T>(gradients[index], "a gradient", shape).data(), {}, {}, group[0].size()};
    for (std::size_t slot = 0; slot < group.size(); ++slot) {
      Array<T> result = new_array<T>(shape);
      update.from[slot] = as_array<T>(group[slot], "a moment", shape).data();
      update.to[slot] = result.mutable_data();
      results[index].push_back(std::move(result));
    }
    updates.push_back(update);
  }
  if (!without_gil([&] { return Training<T>::step(args, updates); })) return std::nullopt;
  return results;
}

std::optional<Groups> sgd_step(const std::vector<py::array>& gradients, const Groups& groups,
                               double scale, double rate, double momentum, double weight_decay) {
  if (gradients.empty()) return Groups();
  return with_type_of(gradients[0], [&]<class T>(T) {
    return step<T>(SgdArgs<T>{T(rate), T(momentum), T(weight_decay), T(scale)}, gradients, groups,
                   1, 2);
  });
}

std::optional<Groups> adamw_step(const std::vector<py::array>& gradients, const Groups& groups,
                                 double scale, double rate, std::array<double, 2> betas,
                                 double epsilon, double weight_decay, Index number) {
  if (gradients.empty()) return Groups();
  return with_type_of(gradients[0], [&]<class T>(T) {
    const AdamArgs<T> args{.rate = T(rate / (1 - std::pow(betas[0], number))),
                           .beta1 = T(betas[0]),
                           .beta2 = T(betas[1]),
                           .one_minus_beta1 = T(1 - betas[0]),
                           .one_minus_beta2 = T(1 - betas[1]),
                           .second_correction = T(1 / std::sqrt(1 - std::pow(betas[1], number))),
                           .epsilon = T(epsilon),
                           .shrink = T(1 - rate * weight_decay),
                           .gradient_scale = T(scale)};
    return step<T>(args, gradients, groups, 3, 3);
  });
}

void add_rows(const py::array& given, const py::array& given_ids, const py::array& given_rows) {
  with_type_of(given, [&]<class T>(T) {
    Array<T> table = as_matrix<T>(given, "the table");
    const Index width = table.shape(1);
    const auto ids = checked_ids(given_ids, "ids", given_ids.size(), 0, table.shape(0));
    const T* const rows = as_array<T>(given_rows, "dy", {given_ids.size(), width}).data();
    T* const written = table.mutable_data();
    without_gil([&] { Training<T>::add_rows(rows, ids, width, written); });
  });
}

// Returns the (rows, width) largest values over the steps, and the steps that hold them.
py::tuple max_pool(const py::array& given, const py::array& given_lengths) {
  if (given.ndim() != 3) throw py::value_error("y must have three axes");
  require_in_range("the number of steps is", given.shape(0), 1, INT32_MAX);
  const auto lengths = checked_ids(given_lengths, "lengths", given.shape(1), 0, given.shape(0) + 1);
  return with_type_of(given, [&]<class T>(T) -> py::tuple {
    const T* const y = as_array<T>(given, "y").data();
    const Index width = given.shape(2);
    Array<T> largest = new_array<T>({given.shape(1), width});
    Array<Index> chosen = new_array<Index>({given.shape(1), width});
    T* const values = largest.mutable_data();
    Index* const steps = chosen.mutable_data();
    without_gil([&] { Training<T>::max_pool(y, lengths, width, values, steps); });
    return py::make_tuple(largest, chosen);
  });
}

py::array unpool(const py::array& given, const py::array& given_steps, Index steps) {
  require_in_range("steps is", steps, 1, INT32_MAX);
  const auto chosen = checked_ids(given_steps, "chosen", given.size(), 0, steps);
  return with_type_of(given, [&]<class T>(T) -> py::array {
    const T* const values = as_matrix<T>(given, "the gradient").data();
    const Index rows = given.shape(0);
    const Index width = given.shape(1);
    Array<T> to = new_array<T>({steps, rows, width});
    T* const written = to.mutable_data();
    without_gil([&] { Training<T>::unpool(values, chosen.data(), steps, rows, width, written); });
    return to;
  });
}

py::array drop(const py::array& given, double rate, std::uint64_t seed, std::uint64_t stream) {
  const Mask mask = dropout_mask(rate, stream);
  return with_type_of(given, [&]<class T>(T) -> py::array {
    const Array<T> from = as_matrix<T>(given, "x");
    const Index rows = from.shape(0);
    const Index width = from.shape(1);
    if (width > INT32_MAX) throw py::value_error("x has too many columns");
    Array<T> to = new_array<T>({rows, width});
    T* const written = to.mutable_data();
    if (width > 0)
      without_gil([&] { Training<T>::drop(from.data(), rows, width, mask, seed, written); });
    return to;
  });
}

}  // namespace

void bind_training(py::module_& module) {
  module.def("cross_entropy", cross_entropy);
  module.def("squared_error", squared_error);
  module.def("sum_of_squares", sum_of_squares);
  module.def("sgd_step", sgd_step);
  module.def("adamw_step", adamw_step);
  module.def("add_rows", add_rows);
  module.def("max_pool", max_pool);
  module.def("unpool", unpool);
  module.def("drop", drop);
}

}  // namespace rnnfast
