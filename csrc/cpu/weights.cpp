#include "cpu/weights.h"

#include <algorithm>

#include "cpu/schedule.h"
#include "cpu/threads.h"
#include "simd/processor.h"

namespace rnnfast {

template <class T>
Weights<T>::~Weights() {
  for (const auto& packed : packed_) delete packed.load();
}

template <class T>
const Packed<T>& Weights<T>::packed(Sweep sweep) const {
  // Racing threads each pack, and one copy wins. A lock could be left held in a forked child.
  auto& slot = packed_[static_cast<int>(sweep)];
  const Packed<T>* current = slot.load();
  if (current != nullptr) return *current;
  std::unique_ptr<Packed<T>> fresh = pack(sweep);
  return slot.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

template <class T>
std::unique_ptr<Packed<T>> Weights<T>::pack(Sweep sweep) const {
  const bool forward = sweep == Sweep::kForward;
  const auto outputs = [&](const Slice& slice) { return forward ? slice.rows : slice.columns; };
  // An odd number of lines, so that a tile's strips fall in different cache sets.
  const auto stride = [&](const Slice& slice) {
    return ((forward ? slice.columns : slice.rows) | 1) * kStrip<T>;
  };

  const std::vector<Index> vectors = vector_starts(catalogue_, kStrip<T>);
  std::vector<Index> starts{vectors.back()};
  for (const Slice& slice : catalogue_.matrices) {
    starts.push_back(starts.back() + ceil_div(outputs(slice), kStrip<T>) * stride(slice));
  }
  auto packed = std::make_unique<Packed<T>>();
  packed->memory = allocate<T>(starts.back());
  T* const base = packed->memory.get();
  for (std::size_t index = 0; index < catalogue_.matrices.size(); ++index) {
    packed->matrices.push_back({base + starts[index], stride(catalogue_.matrices[index])});
  }

  sum_vectors(vectors, base);

  // Each thread takes the same share of every matrix's rows, as it does when it steps.
  const Kernels<T>& kernel = kernels<T>();
  parallel(threads_for(starts.back() * kElementWork), [&](Worker& worker) {
    for (std::size_t index = 0; index < catalogue_.matrices.size(); ++index) {
      const Slice& slice = catalogue_.matrices[index];
      const Range rows = share<T>(slice.rows, worker.rank(), worker.size());
      const Matrix<const T> from{
          parameters_[slice.parameter] + slice.start + rows.begin * slice.stride, slice.stride};
      T* const to = base + starts[index];
      if (forward) {
        kernel.pack_transposed(from, rows.size(), slice.columns,
                               {to + rows.begin / kStrip<T> * stride(slice), stride(slice)});
      } else {
        kernel.pack(from, rows.size(), slice.columns, {to + rows.begin * kStrip<T>, stride(slice)});
      }
      worker.did(rows.size() * slice.columns * kElementWork);
    }
  });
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
