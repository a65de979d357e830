// A view of the points that K-means and the Gaussian kernel read, dense or CSR. The caller owns the
// arrays.
#pragma once

#include <atomic>
#include <span>

#include "base/kmeans.h"
#include "cpu/kernels/kernels.h"
#include "platform/threads.h"

namespace rnnfast {

// The types in which dense points may be stored, besides the one that is computed in.
enum class Compact : std::uint8_t { kNone, kUint8, kFloat16 };

template <class T>
struct Points {
  Index rows = 0;
  Index columns = 0;
  const T* values = nullptr;  // (rows, columns), or the CSR entries
  // These two are null for dense points. In CSR, `starts` is (rows + 1), `indices` has a column for
  // each value, and no column appears twice in a row.
  const Index* starts = nullptr;
  const std::int32_t* indices = nullptr;
  // Every value is multiplied by this power of two as it is read, so that no square overflows or
  // underflows. Centres and distances are in these scaled units.
  T scale = 1;
  // Unless this is kNone, the values are in `compact_values`, and are widened as they are read.
  Compact compact = Compact::kNone;
  const void* compact_values = nullptr;

  [[nodiscard]] bool is_sparse() const { return starts != nullptr; }
  // Returns the number of stored values in an average row.
  [[nodiscard]] Index depth() const {
    return is_sparse() ? starts[rows] / std::max<Index>(rows, 1) + 1 : columns;
  }
  // For dense points, the result's `columns` is null. A compact row is valid until the thread reads
  // another.
  [[nodiscard]] SparseRow<T> row(Index index) const {
    if (compact != Compact::kNone) return {widened(index), nullptr, columns};
    if (!is_sparse()) return {values + index * columns, nullptr, columns};
    return {values + starts[index], indices + starts[index], starts[index + 1] - starts[index]};
  }
  // Pruning reads rows in an order that the hardware prefetcher cannot predict.
  void prefetch(Index index) const {
    constexpr Index kMaxLines = 16;
    if (compact != Compact::kNone) return;
    const auto [from, at, size] = row(index);
    for (Index entry = 0; entry < std::min(size, kMaxLines * kPanel<T>); entry += kPanel<T>) {
      __builtin_prefetch(from + entry);
    }
  }
  // Writes the scaled row to `to` as a dense vector of `columns` values.
  void copy_row(Index index, T* to) const;
  // sums += weight * the scaled row
  void add_row(Index index, double weight, double* sums) const;
  // Writes the scaled rows less `origin`, and their squared norms. The points must be dense.
  void centre_rows(std::span<const Index> chosen, const T* origin, Matrix<T> to, T* norms) const;
  [[nodiscard]] const T* widened(Index index) const;
};

// Returns the largest absolute value. Throws std::invalid_argument, naming the array and the row,
// for a NaN, an infinity, or a value beyond `magnitude_limit`.
template <class T>
T largest_magnitude(const Points<T>& points, const char* name, T largest_centre = 0);

// Runs body(first row, end row) on chunks of rows, with dynamic scheduling. Each thread calls
// `prepare` once to make its own body. `work` is the cost of one row, in multiply-adds.
template <class Prepare>
void for_each_chunk(Index rows, Index chunk_rows, Index work, const Prepare& prepare) {
  const Index threads = std::min<Index>(threads_for(rows * work), ceil_div(rows, chunk_rows));
  parallel(static_cast<int>(threads), [&](Worker& worker) {
    auto body = prepare();
    for (Index chunk = worker.rank(); chunk * chunk_rows < rows;
         chunk = worker.next_task(chunk, worker.size())) {
      body(chunk * chunk_rows, std::min((chunk + 1) * chunk_rows, rows));
      worker.report_work(chunk_rows * work);
    }
  });
}

}  // namespace rnnfast
