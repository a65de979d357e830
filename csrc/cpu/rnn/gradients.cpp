#include "cpu/rnn/gradients.h"

#include "platform/threads.h"

namespace rnnfast {

template <class T>
Gradients<T>::Gradients(const GradientLayout& layout, Use use, bool is_idle)
    : layout_(layout),
      parameters_(allocate<T>(layout.parameter_starts.back(), 1, use)),
      staging_(allocate<T>(layout.staging_size)) {
  std::fill_n(staging_.get(), is_idle ? layout.staging_size : layout.vector_starts.back(), T{0});
  if (is_idle) std::fill_n(parameters_.get(), layout.parameter_starts.back(), T{0});
  for (const Range range : layout.cleared) {
    std::fill_n(parameters_.get() + range.begin, range.size(), T{0});
  }
}

template <class T>
Matrix<T> Gradients<T>::of_matrix(int matrix) const {
  const auto [is_staged, start, stride] = layout_.matrices[matrix];
  return {(is_staged ? staging_ : parameters_).get() + start, stride};
}

template <class T>
Memory<T> Gradients<T>::sum(std::vector<Gradients>& shards) {
  constexpr Index kPiece = 4096;
  const Index others = std::ssize(shards) - 1;
  Gradients& total = shards[0];
  const auto add_others = [&](Memory<T> Gradients::* area, Index size) {
    parallel_for(ceil_div(size, kPiece), others * kPiece * kElementWork, [&](Index piece) {
      const Index first = piece * kPiece;
      for (Index shard = 1; shard <= others; ++shard) {
        kernels<T>().sum_rows({(shards[shard].*area).get() + first, 0}, {}, 1,
                              std::min(kPiece, size - first), (total.*area).get() + first, true);
      }
    });
  };
  if (others > 0) {
    add_others(&Gradients::parameters_, total.layout_.parameter_starts.back());
    add_others(&Gradients::staging_, total.layout_.staging_size);
  }
  for (const GradientLayout::StagedSlice& staged : total.layout_.staged) total.add_staged(staged);
  return std::move(total.parameters_);
}

// A task adds a strip of columns one cache line wide, so that a transposed slice reads whole lines.
template <class T>
void Gradients<T>::add_staged(const GradientLayout::StagedSlice& staged) {
  const Slice& slice = staged.slice;
  const T* const from = staging_.get() + staged.start;
  T* const to = parameters_.get() + layout_.parameter_starts[slice.parameter] + slice.start;
  const auto add_block = [&](Range rows, Range columns) {
    for (Index column = columns.begin; column < columns.end; ++column) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        to[column * slice.column_stride() + row * slice.row_stride()] +=
            from[row * slice.columns + column];
      }
    }
  };
  const Index strips = ceil_div(slice.columns, kPanel<T>);
  parallel_for(strips, slice.rows * kPanel<T> * kElementWork, [&](Index strip) {
    for (Index row = 0; row < slice.rows; row += kPanel<T>) {
      add_block({row, std::min(row + kPanel<T>, slice.rows)},
                column_range<T>(slice.columns, strip, strips));
    }
  });
}

template class Gradients<float>;
template class Gradients<double>;

}  // namespace rnnfast
