// The vectorised kernels, as one table of functions for each target. Everything else in cpu/ is
// compiled once and calls through this table. A kernel runs on the thread that calls it.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "plan/call.h"

namespace rnnfast {

// A packed matrix is cut into strips one cache line wide, each contiguous along the depth of the
// product. The layout is the same on every target, and any adjacent strips can form a tile.
template <class T>
constexpr Index kPanel = kLineBytes / sizeof(T);

// Part `part` of `parts` of a row, cut between strips. Finer cuts nest inside coarser ones.
template <class T>
Range column_range(Index width, Index part, Index parts) {
  if (parts == 1) return {0, width};
  const Index panels = ceil_div(width, kPanel<T>);
  const Index begin = panels * part / parts * kPanel<T>;
  return {begin, std::max(begin, std::min(width, panels * (part + 1) / parts * kPanel<T>))};
}

template <class T>
struct Matrix {
  T* data;
  Index stride;  // between rows; for a packed matrix, between strips
};

// Element (row, k) of the left side is left[row * row_stride + k * depth_stride].
template <class T>
struct GemmFactor {
  const T* left;
  Index row_stride;
  Index depth_stride;
  Matrix<const T> panels;
  Index depth;  // in words
  // Strips that the next product will read, to fetch meanwhile. Null if they stay in cache.
  Matrix<const T> next_panels;
};

// out = addend + the sum of the factors' products. Each element is summed in order of k, from
// zero, whatever the tile; the addend comes last. It may be null, or `out` itself.
template <class T>
struct GemmArgs {
  Matrix<T> out;
  Matrix<const T> addend;
  Index rows;
  Index columns;
  int factor_count;
  std::array<GemmFactor<T>, kMaxFactors> factors;
};

// Products in one precision. Narrow numbers share a word of T's size, so words are packed and tiled
// just as full numbers are.
template <class T>
struct GemmKernels {
  // Writes `count` columns of each row, from `first` on. A scale is taken from all `width` columns.
  using NarrowRows = void (*)(Matrix<const T> from, Index rows, Index width, Index first,
                              Index count, Matrix<T> to);

  void (*multiply)(const GemmArgs<T>&);
  Index per_word = 1;
  Index header = 0;  // words before a row's values
  // These are null in full precision. They make the left side's rows, the right side's columns
  // from a matrix's rows, and either side from a matrix's columns, in place if need be.
  NarrowRows narrow_left = nullptr;
  NarrowRows narrow_right = nullptr;
  void (*narrow_columns)(Matrix<const T> from, Index rows, Index columns, Matrix<T> to) = nullptr;

  [[nodiscard]] Index words(Index depth) const {
    return (depth + per_word - 1) >> per_word / 2;  // it is 1, 2 or 4, and division is slow
  }
};

// A target's lower precisions, with and without the processor's own instructions for them.
struct NarrowKernels {
  GemmKernels<float> bfloat16;
  GemmKernels<float> int8;
  GemmKernels<float> native_bfloat16;
  GemmKernels<float> native_int8;
};

// `columns` is a whole number of strips.
template <class T>
struct StageArgs {
  Index rows;
  Index columns;
  std::array<Matrix<T>, kMaxStageInputs> inputs;
  Matrix<T> output;
  Matrix<T> d_output;
  std::array<Matrix<T>, kMaxStageInputs> d_inputs;  // null where no gradient is wanted
  unsigned add;                                     // bit i: add to d_inputs[i]
};

// Statistics cover whole rows; only columns [begin, end) of each part are written.
template <class T>
struct NormArgs {
  struct PartArgs {
    Index width;
    Index begin;
    Index end;
    Matrix<T> input;  // backward: the input's gradient
    Matrix<T> normalised;
    const T* gain;
    Matrix<T> addend;  // may be null
    Matrix<T> output;  // backward: the output's gradient
    bool add;
  };
  Index rows;
  int part_count;
  std::array<PartArgs, kMaxNormParts> parts;
  Matrix<T> scale;
  bool write_scale;
};

template <class T>
struct SgdArgs {
  T rate;
  T momentum;
  T weight_decay;
  T gradient_scale;
};

template <class T>
struct AdamArgs {
  T rate;  // with the first moment's bias correction
  T beta1;
  T beta2;
  T one_minus_beta1;
  T one_minus_beta2;
  T second_correction;  // 1 / sqrt(1 - beta2^step)
  T epsilon;
  T shrink;  // 1 - learning rate * weight decay
  T gradient_scale;
};

// A weight and its moments. Steps write new arrays, because a running call may hold the old ones.
template <class T>
using Slots = std::array<T*, 3>;

template <class T>
struct SparseRow {
  const T* values;
  const std::int32_t* columns;
  Index size;
};

// A row's two smallest values, and the first place of the smaller.
template <class T>
struct Ranking {
  T least;
  T second;
  std::int32_t index;
};

template <class T>
struct DistanceKernels {
  // NaN or infinite if any value is.
  T (*largest_magnitude)(const T* values, Index count);
  // Row i of `to` = row rows[i] of `from` * scale - origin, padded to whole vectors.
  void (*centre_rows)(Matrix<const T> from, const Index* rows, Index count, Index columns, T scale,
                      const T* origin, Matrix<T> to, T* squared_norms);
  // out = addend + row * scale × `count` strips
  void (*sparse_gemv)(SparseRow<T> row, T scale, Matrix<const T> panels, Index count,
                      const T* addend, T* out);
  // `columns` is a whole number of strips, here and in `shift_row`.
  void (*rank_rows)(Matrix<const T> scores, Index rows, Index columns, Ranking<T>* rankings);
  // |point * scale - centre|^2
  T (*squared_distance)(const T* point, T scale, const T* centre, Index count);
  // sums += factor * values
  void (*add_in_double)(const T* values, double factor, Index count, double* sums);
  // Adds `shift` to each value, and returns the least result.
  T (*shift_row)(T* row, Index columns, T shift);
  // The sum of weights * max(before - after, 0), over `count` strips.
  T (*weighted_gain)(const T* before, const T* weights, Matrix<const T> after, Index count);
  // out = exp(squared * factors)
  void (*gaussians)(const T* squared, const T* factors, Index count, T* out);
  // out = sqrt(squared) * factor
  void (*square_roots)(const T* squared, T factor, Index count, T* out);
};

template <class T>
struct Kernels {
  using Stage = void (*)(const StageArgs<T>&);

  GemmKernels<T> full;
  // Does some multiply-adds on registers alone, and returns how many.
  Index (*spin_multiply_adds)();
  // Strips of `from`'s columns, for a product over its rows. Padding is zero.
  void (*pack)(Matrix<const T> from, Index rows, Index columns, Matrix<T> panels);
  // Strips of `from`'s rows, for a product over its columns.
  void (*pack_transposed)(Matrix<const T> from, Index rows, Index columns, Matrix<T> panels);

  const Stage* stage_forward;  // by index in AllMaths
  const Stage* stage_backward;
  void (*norm_forward)(const NormArgs<T>&);
  void (*norm_backward)(const NormArgs<T>&);

  void (*gather)(Sequence<const T> from, const StepRow*, Index rows, Index columns, Matrix<T> to);
  void (*scatter)(Matrix<const T> from, const StepRow*, Index rows, Index columns, Sequence<T> to,
                  bool add);
  // Sums the rows of `from`, each times its row of `factor` unless that is null.
  void (*sum_rows)(Matrix<const T> from, Matrix<const T> factor, Index rows, Index columns, T* to,
                   bool add);
  void (*draw_mask)(const Mask&, std::uint64_t seed, Index first_step, const StepRow*, Index rows,
                    Index first_column, Index columns, Matrix<T> to);

  // Returns -log softmax(logits)[target], and writes its gradient times `scale` unless null.
  T (*cross_entropy)(const T* logits, Index count, Index target, T scale, T* gradient);
  // Returns the sum of (a - b)^2, and writes scale * (a - b).
  double (*squared_error)(const T* a, const T* b, Index count, T scale, T* gradient);
  double (*sum_of_squares)(const T* values, Index count);
  // Both return whether everything that they wrote is finite.
  bool (*sgd)(const SgdArgs<T>&, const T* gradient, Slots<const T> from, Slots<T> to, Index count);
  bool (*adam)(const AdamArgs<T>&, const T* gradient, Slots<const T> from, Slots<T> to,
               Index count);

  DistanceKernels<T> distance;
};

// The kernels in use: the best that this processor runs, or those that RNNFAST_ISA names.
template <class T>
const Kernels<T>& kernels();

template <class T>
const GemmKernels<T>& gemm_kernels(Precision precision);

// Whether a lower precision runs on the processor's own instructions for it.
bool is_native(Precision precision);
// For tests: uses them wherever they exist, or never. No value restores the choice by speed.
void use_native(std::optional<bool> native);

std::string current_target();
// Best first.
std::vector<std::string> available_targets();
void use_target(const std::string& name);

}  // namespace rnnfast
