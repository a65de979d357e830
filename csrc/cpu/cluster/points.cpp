#include "cpu/cluster/points.h"

namespace rnnfast {

template <class T>
void Points<T>::copy_row(Index index, T* to) const {
  const auto [from, at, size] = row(index);
  if (is_sparse()) std::fill_n(to, columns, T{0});
  for (Index entry = 0; entry < size; ++entry) {
    to[is_sparse() ? at[entry] : entry] = from[entry] * scale;
  }
}

template <class T>
void Points<T>::add_row(Index index, double weight, double* sums) const {
  const auto [from, at, size] = row(index);
  const double factor = weight * scale;
  if (at == nullptr) {
    kernels<T>().distance.add_in_double(from, factor, size, sums);
    return;
  }
  for (Index entry = 0; entry < size; ++entry) sums[at[entry]] += factor * from[entry];
}

template <class T>
void Points<T>::centre_rows(std::span<const Index> chosen, const T* origin, Matrix<T> to,
                            T* norms) const {
  const auto kernel = kernels<T>().distance.centre_rows;
  if (compact == Compact::kNone) {
    kernel({values, columns}, chosen.data(), std::ssize(chosen), columns, scale, origin, to, norms);
    return;
  }
  for (const Index& index : chosen) {
    kernel({widened(index), 0}, &index, 1, columns, scale, origin, to, norms++);
    to.data += to.stride;
  }
}

template <class T>
const T* Points<T>::widened(Index index) const {
  thread_local std::vector<T> buffer;
  buffer.resize(columns);
  const DistanceKernels<T>& kernel = kernels<T>().distance;
  if (compact == Compact::kUint8) {
    kernel.widen_uint8(static_cast<const std::uint8_t*>(compact_values) + index * columns, columns,
                       buffer.data());
  } else {
    kernel.widen_float16(static_cast<const std::uint16_t*>(compact_values) + index * columns,
                         columns, buffer.data());
  }
  return buffer.data();
}

template <class T>
T largest_magnitude(const Points<T>& points, const char* name, T largest_centre) {
  const T limit = magnitude_limit(largest_centre);
  const Index chunk_rows = points.compact == Compact::kNone ? 1024 : 1;
  const auto of_rows = [&](Index first, Index end) {
    const T* const from = points.row(first).values;
    const SparseRow<T> last = points.row(end - 1);
    return kernels<T>().distance.largest_magnitude(from, last.values + last.size - from);
  };
  std::vector<T> found(ceil_div(points.rows, chunk_rows));
  parallel_for(std::ssize(found), chunk_rows * points.depth() * kElementWork, [&](Index chunk) {
    found[chunk] = of_rows(chunk * chunk_rows, std::min((chunk + 1) * chunk_rows, points.rows));
  });
  T largest = 0;
  for (Index chunk = 0; chunk < std::ssize(found); ++chunk) {
    if (!(found[chunk] <= limit)) {
      Index row = chunk * chunk_rows;
      while (row + 1 < points.rows && of_rows(row, row + 1) <= limit) ++row;
      refuse_value(name, row, of_rows(row, row + 1));
    }
    largest = std::max(largest, found[chunk]);
  }
  return largest;
}

template struct Points<float>;
template struct Points<double>;
template float largest_magnitude(const Points<float>&, const char*, float);
template double largest_magnitude(const Points<double>&, const char*, double);

}  // namespace rnnfast
