#include "cpu/cluster/pairwise.h"

namespace rnnfast {

template <class T>
void pairwise(const Centres<T>& centres, const double* widths, T* out) {
  const Points<T>& points = centres.points();
  const Index count = centres.count();
  std::vector<T> factors;
  for (Index centre = 0; centre < count && widths != nullptr; ++centre) {
    factors.push_back(gaussian_factor<T>(widths[centre] * points.scale));
  }

  const DistanceKernels<T>& kernel = kernels<T>().distance;
  const Index width = centres.padded_count();
  const Index rows = Scorer<T>::chunk_rows(points, width);
  for_each_chunk(points.rows, rows, width * (points.depth() + kElementWork), [&] {
    return [&, scorer = Scorer<T>(centres, rows, width)](Index first, Index end) mutable {
      const T* squared = scorer.distances(first, end).data;
      for (Index row = first; row < end; ++row, squared += width) {
        widths != nullptr
            ? kernel.gaussians(squared, factors.data(), count, out + row * count)
            : kernel.square_roots(squared, 1 / points.scale, count, out + row * count);
      }
    };
  });
}

template void pairwise(const Centres<float>&, const double*, float*);
template void pairwise(const Centres<double>&, const double*, double*);

}  // namespace rnnfast
