#include "cpu/rnn/weights.h"

#include <algorithm>
#include <numeric>

#include "platform/processor.h"
#include "platform/threads.h"

namespace rnnfast {
namespace {

// Converts and packs a matrix one panel's worth of rows at a time, so that the converted rows are
// still in cache when they are packed.
template <class T>
class Packer {
 public:
  Packer(const GemmKernels<T>& gemm, bool forward) : gemm_(gemm), forward_(forward) {}

  // `row_length` is the extent of the parameter's last axis.
  void pack(const T* parameter, Index row_length, const Slice& slice, Range rows,
            Matrix<T> panels) {
    if (slice.transposed && gemm_.narrow_right == nullptr) {
      pack_from_transpose(parameter + slice.start, slice, rows, panels);
      return;
    }
    for (Index row = rows.begin; row < rows.end; row += kPanel<T>) {
      const Index count = std::min(kPanel<T>, rows.end - row);
      const Matrix<const T> from =
          narrowed(parameter, row_length, slice.block({row, row + count}, {0, slice.columns}));
      if (forward_) {
        kernel_.pack_transposed(from, count, gemm_.header + gemm_.words(slice.columns),
                                {panels.data + row / kPanel<T> * panels.stride, panels.stride});
      } else {
        kernel_.pack(from, gemm_.words(count), slice.columns,
                     {panels.data + gemm_.words(row) * kPanel<T>, panels.stride});
      }
    }
  }

 private:
  void pack_from_transpose(const T* first, const Slice& slice, Range rows, Matrix<T> panels) {
    const Matrix<const T> from{first + rows.begin, slice.stride};
    panels.data += forward_ ? rows.begin / kPanel<T> * panels.stride : rows.begin * kPanel<T>;
    (forward_ ? kernel_.pack : kernel_.pack_transposed)(from, slice.columns, rows.size(), panels);
  }

  Matrix<const T> narrowed(const T* parameter, Index row_length, const Slice& slice) {
    Matrix<const T> from{parameter + slice.start, slice.stride};
    if (gemm_.narrow_right == nullptr) return from;
    if (slice.transposed) from = untransposed(from, slice);
    const Index stride = round_up(slice.columns, kPanel<T>) + kPanel<T>;
    const Matrix<T> to{copy_.at_least(kPanel<T>, stride), stride};
    if (!forward_) {
      gemm_.narrow_columns(from, slice.rows, slice.columns, to);
      return {to.data, stride};
    }
    // In int8, the slices of a parameter's row share the row's scale, as they do in a saved file.
    const bool in_rows = !slice.transposed && slice.stride == row_length &&
                         slice.start % row_length + slice.columns <= row_length;
    const Index first = in_rows ? slice.start % row_length : 0;
    gemm_.narrow_right({from.data - first, from.stride}, slice.rows,
                       in_rows ? row_length : slice.columns, first, slice.columns, to);
    return {to.data, stride};
  }

  Matrix<const T> untransposed(Matrix<const T> from, const Slice& slice) {
    T* const to = rows_.at_least(kPanel<T>, slice.columns);
    for (Index column = 0; column < slice.columns; ++column) {
      for (Index row = 0; row < slice.rows; ++row) {
        to[row * slice.columns + column] = from.data[column * from.stride + row];
      }
    }
    return {to, slice.columns};
  }

  const Kernels<T>& kernel_ = kernels<T>();
  const GemmKernels<T>& gemm_;
  bool forward_;
  ReusableBuffer<T> copy_;
  ReusableBuffer<T> rows_;
};

// Returns, for each matrix, the deepest one that has its rows and all its columns: itself, unless
// it is part of another, as a convolution's kernel is where it meets the padding.
std::vector<std::size_t> find_wholes(const std::vector<Slice>& matrices, bool can_share) {
  constexpr std::size_t kMaxSearched = 512;
  std::vector<std::size_t> wholes(matrices.size());
  std::iota(wholes.begin(), wholes.end(), 0);
  if (!can_share || matrices.size() > kMaxSearched) return wholes;
  for (std::size_t index = 0; index < matrices.size(); ++index) {
    const Slice& part = matrices[index];
    for (std::size_t other = 0; other < matrices.size(); ++other) {
      const Slice& whole = matrices[other];
      if (whole.parameter != part.parameter || whole.columns <= matrices[wholes[index]].columns)
        continue;
      const Range columns =
          Range{0, part.columns}.shifted((part.start - whole.start) / whole.column_stride());
      if (whole.block({0, whole.rows}, columns.within({0, whole.columns})) == part)
        wholes[index] = other;
    }
  }
  return wholes;
}

}  // namespace

template <class T>
Weights<T>::~Weights() {
  for (const auto& packed : packed_) delete packed.load();
}

template <class T>
const Packed<T>& Weights<T>::packed(Sweep sweep, int threads) const {
  // Racing threads each pack, and one copy wins. A lock is avoided because a fork could leave it
  // held in the child.
  auto& slot = packed_[static_cast<int>(sweep)];
  const Packed<T>* current = slot.load();
  if (current != nullptr) return *current;
  std::unique_ptr<Packed<T>> fresh =
      access_ == Access::kInPlace ? leave_in_place() : pack(sweep, threads);
  return slot.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

template <class T>
std::unique_ptr<Packed<T>> Weights<T>::pack(Sweep sweep, int threads) const {
  const bool forward = sweep == Sweep::kForward;
  const GemmKernels<T>& gemm = gemm_kernels<T>(catalogue_.precision);
  const auto outputs = [&](const Slice& slice) { return forward ? slice.rows : slice.columns; };
  // A panel takes an odd number of cache lines, so that a tile's panels map to different cache
  // sets.
  const auto stride = [&](const Slice& slice) {
    return ((gemm.header + gemm.words(forward ? slice.columns : slice.rows)) | 1) * kPanel<T>;
  };

  const std::vector<Index> vectors = vector_starts(catalogue_, kPanel<T>);
  // A part reads its whole's panels, which spares the cache a second copy.
  const std::vector<Slice>& matrices = catalogue_.matrices;
  const std::vector<std::size_t> wholes = find_wholes(matrices, forward && gemm.per_word == 1);
  std::vector<Index> starts{vectors.back()};
  for (std::size_t index = 0; index < matrices.size(); ++index) {
    const Index panels = wholes[index] == index ? ceil_div(outputs(matrices[index]), kPanel<T>) : 0;
    starts.push_back(starts.back() + panels * stride(matrices[index]));
  }
  auto packed = std::make_unique<Packed<T>>();
  packed->gemm = &gemm;
  packed->memory = allocate<T>(starts.back());
  T* const base = packed->memory.get();
  for (std::size_t index = 0; index < matrices.size(); ++index) {
    const Slice& whole = matrices[wholes[index]];
    const Index skipped = (matrices[index].start - whole.start) / whole.column_stride();
    packed->matrices.push_back({base + starts[wholes[index]] + skipped * kPanel<T>, stride(whole)});
  }

  sum_vectors(vectors, base);

  // Each thread packs the rows of each matrix that it will later multiply by, which leaves them in
  // its cache.
  parallel(threads_for(starts.back() * kElementWork, threads), [&](Worker& worker) {
    Packer<T> packer(gemm, forward);
    for (std::size_t index = 0; index < matrices.size(); ++index) {
      if (wholes[index] != index) continue;
      const Slice& slice = matrices[index];
      const Range rows = column_range<T>(slice.rows, worker.rank(), worker.size());
      const std::vector<Index>& shape = catalogue_.parameters[slice.parameter].shape;
      packer.pack(parameters_[slice.parameter], shape.empty() ? 1 : shape.back(), slice, rows,
                  {base + starts[index], stride(slice)});
      worker.report_work(rows.size() * slice.columns * kElementWork);
    }
  });
  return packed;
}

template <class T>
std::unique_ptr<Packed<T>> Weights<T>::leave_in_place() const {
  const std::vector<Index> vectors = vector_starts(catalogue_, kPanel<T>);
  auto packed = std::make_unique<Packed<T>>();
  packed->gemm = &kernels<T>().full;
  packed->memory = allocate<T>(vectors.back());
  sum_vectors(vectors, packed->memory.get());
  packed->in_place = catalogue_.matrices.data();
  packed->matrices.reserve(catalogue_.matrices.size());
  for (const Slice& slice : catalogue_.matrices) {
    packed->matrices.push_back({parameters_[slice.parameter] + slice.start, slice.stride});
  }
  return packed;
}

template <class T>
void Weights<T>::sum_vectors(const std::vector<Index>& starts, T* base) const {
  const FloatMode mode(FloatMode::kKernels);
  std::fill_n(base, starts.back(), T{0});
  for (std::size_t index = 0; index < catalogue_.vectors.size(); ++index) {
    for (const Slice& slice : catalogue_.vectors[index]) {
      const T* const from = parameters_[slice.parameter] + slice.start;
      T* const to = base + starts[index];
      std::transform(from, from + slice.columns, to, to, std::plus<>());
    }
  }
}

template class Weights<float>;
template class Weights<double>;

}  // namespace rnnfast
