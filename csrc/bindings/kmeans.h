// Checks the arguments of K-means, for either device.
#pragma once

#include "base/kmeans.h"
#include "bindings/support.h"

namespace rnnfast {

// Copies an array, so that another thread cannot change it after it has been checked.
template <class T>
std::vector<T> copy_of(py::handle object, const char* name) {
  const Array<T> array = as_array<T>(object, name);
  return {array.data(), array.data() + array.size()};
}

// The weights must be scaled so that the largest is 1. That row may belong to another rank, so it
// is required only if these are `all` the rows.
inline std::vector<double> checked_weights(py::handle object, Index rows, bool all = true) {
  std::vector<double> weights = copy_of<double>(object, "weights");
  require(std::ssize(weights) == rows &&
              std::ranges::all_of(weights, [](double x) { return x >= 0 && x <= 1; }) &&
              (!all || std::ranges::count(weights, 1) > 0),
          "there must be a weight for each row, from 0 to 1, and one of 1");
  return weights;
}

inline Index checked_columns(Index columns) {
  require(columns > 0 && columns <= INT32_MAX, "X must have from 1 to 2**31 - 1 columns");
  return columns;
}

inline Index checked_centre_count(Index count) {
  require(count > 0 && count <= kMaxCentres, "there must be from 1 to 2**22 centres");
  return count;
}

inline void check_seeding(Index count, Index trials) {
  checked_centre_count(count);
  require(trials > 0, "there must be a trial for each centre");
}

}  // namespace rnnfast
