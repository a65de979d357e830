#include "plan/gradient_layout.h"

#include <algorithm>

namespace rnnfast {
namespace {

// Returns whether the slices are bands of rows that cover the parameter, each cut into columns.
bool tile_parameter(const std::vector<Slice>& slices, Index size) {
  if (slices.empty()) return false;
  const Index stride = slices[0].stride;
  if (stride == 0 || size % stride != 0) return false;
  std::map<Range, std::vector<Range>> bands;
  for (const Slice& slice : slices) {
    if (slice.transposed || slice.stride != stride) return false;
    bands[Range{0, slice.rows}.shifted(slice.start / stride)].push_back(
        Range{0, slice.columns}.shifted(slice.start % stride));
  }
  std::vector<Range> rows;
  for (const auto& [band, columns] : bands) {
    if (!is_partition(columns, stride)) return false;
    rows.push_back(band);
  }
  return is_partition(rows, size / stride);
}

// Returns the matrices through which a gradient flows.
std::vector<int> differentiated_matrices(const std::vector<Program>& passes) {
  std::vector<int> matrices;
  for (const Program& pass : passes) {
    for (const WeightGradient& gradient : pass.backward.weights) {
      for (const WeightGradient::Use& use : gradient.matrices) {
        if (use.is_first) matrices.push_back(use.matrix);
      }
    }
  }
  return matrices;
}

}  // namespace

GradientLayout lay_out_gradients(const Catalogue& catalogue, const std::vector<Program>& passes,
                                 const Wanted& wanted, Index lanes) {
  GradientLayout layout{{0}, vector_starts(catalogue, lanes)};
  const std::vector<Index> starts = parameter_starts(catalogue);
  for (std::size_t index = 0; index < catalogue.parameters.size(); ++index) {
    const Index size = wanted.parameter(index) ? starts[index + 1] - starts[index] : 0;
    layout.parameter_starts.push_back(layout.parameter_starts.back() + size);
  }
  layout.staging_size = layout.vector_starts.back();
  for (std::size_t vector = 0; vector < catalogue.vectors.size(); ++vector) {
    for (const Slice& slice : catalogue.vectors[vector]) {
      if (!wanted.parameter(slice.parameter)) continue;
      layout.staged.push_back({slice, layout.vector_starts[vector]});
    }
  }

  const std::vector<int> matrices = differentiated_matrices(passes);
  std::vector<std::vector<Slice>> slices(catalogue.parameters.size());
  for (const int matrix : matrices) {
    slices[catalogue.matrices[matrix].parameter].push_back(catalogue.matrices[matrix]);
  }
  std::vector<bool> is_direct;
  for (std::size_t parameter = 0; parameter < slices.size(); ++parameter) {
    const Range extent{layout.parameter_starts[parameter], layout.parameter_starts[parameter + 1]};
    is_direct.push_back(tile_parameter(slices[parameter], extent.size()));
    if (!is_direct.back()) layout.cleared.push_back(extent);
  }

  layout.matrices.resize(catalogue.matrices.size());
  for (const int matrix : matrices) {
    const Slice& slice = catalogue.matrices[matrix];
    if (is_direct[slice.parameter]) {
      layout.matrices[matrix] = {false, layout.parameter_starts[slice.parameter] + slice.start,
                                 slice.stride};
    } else {
      layout.matrices[matrix] = {true, layout.staging_size, slice.columns};
      layout.staged.push_back({slice, layout.staging_size});
      layout.staging_size += slice.rows * slice.columns;
    }
  }
  return layout;
}

}  // namespace rnnfast
