// The interface to the vectorised kernels: one table of function pointers for each target
// (instruction set). The rest of cpu/ is compiled once and calls through the table in use.
//
// A kernel runs on the calling thread, and keeps no pointer after it returns.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "cpu/kernels/command.h"
#include "plan/call.h"

namespace rnnfast {

// A packed matrix is stored as panels of kPanel columns, one cache line wide. Each panel is
// contiguous along the depth of the GEMM. The layout is the same on every target, and any adjacent
// panels can form a tile.
template <class T>
constexpr Index kPanel = kLineBytes / sizeof(T);

// Returns the columns of piece `part` when a row is split into `parts` at panel boundaries.
// Splitting into a multiple of `parts` subdivides the same pieces, so a thread's tiles stay within
// its columns.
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
  Index stride;  // in elements, between rows; in a packed matrix, between panels
};

// One term, left × panels, of a GEMM. Element (row, k) of the left operand is
// left[row * row_stride + k * depth_stride].
template <class T>
struct GemmFactor {
  const T* left;
  Index row_stride;
  Index depth_stride;
  Matrix<const T> panels;
  Index depth;  // in words
  // The next GEMM will read these panels, so this one prefetches them. They are null if the weights
  // stay in cache.
  Matrix<const T> next_panels;
  Index skipped;  // the words of both operands that precede the `depth` that are multiplied
};

// Memory that the next time block will use. GEMMs whose weights are in cache load it into L2 as
// they multiply, at a rate that spreads it over the present block.
struct ReadAhead {
  // These are `count` runs of `bytes`, `stride` bytes apart.
  struct Runs {
    std::uintptr_t address;
    Index bytes;
    Index stride;
    Index count;
  };
  std::array<Runs, 6> runs;
  int count = 0;   // The last is loaded first.
  Index done = 0;  // the bytes already loaded of its first run
  float bytes_per_multiply_add = 0;
};

// out = addend + the sum of the factors' products, where `out` and `addend` are (rows, columns).
// Each element is accumulated from zero in order of k, whatever the tile, and the addend is added
// last. The addend may be null, or `out` itself.
template <class T>
struct GemmArgs {
  Matrix<T> out;
  Matrix<const T> addend;
  Index rows;
  Index columns;
  int factor_count;
  std::array<GemmFactor<T>, kMaxFactors> factors;
  ReadAhead* ahead = nullptr;
};

// One term of a product whose weights are not packed. They have a row for each output, or if they
// are transposed, a column.
template <class T>
struct InPlaceFactor {
  Matrix<const T> left;
  Matrix<const T> weights;
  bool is_transposed;
  Index depth;
};

// As GemmArgs, but `columns` counts only the outputs that the weights have. `out` and `addend` must
// be padded to whole panels.
template <class T>
struct InPlaceArgs {
  Matrix<T> out;
  Matrix<const T> addend;
  Index rows;
  Index columns;
  int factor_count;
  std::array<InPlaceFactor<T>, kMaxFactors> factors;
};

// The GEMM and the operand conversions of one precision. Two bfloat16 or four int8 values share a
// word of T's size, so words are packed and tiled exactly as full-precision values are.
template <class T>
struct GemmKernels {
  // Converts `count` columns of each row, starting at `first`. An int8 row takes its scale from all
  // `width` columns.
  using NarrowRows = void (*)(Matrix<const T> from, Index rows, Index width, Index first,
                              Index count, Matrix<T> to);

  void (*multiply)(const GemmArgs<T>&);
  // These multiply one row, and are indexed by the number of strips, less one.
  std::array<typename Command<T>::Function, kMaxStrips> multiply_strips;
  Index per_word = 1;
  Index header = 0;  // words before a row's values
  // The conversions are null in full precision. `narrow_left` converts rows of the left operand,
  // and `narrow_right` rows that will be packed as the right operand. `narrow_columns` converts
  // either operand when its depth runs down the columns, and may work in place.
  NarrowRows narrow_left = nullptr;
  NarrowRows narrow_right = nullptr;
  void (*narrow_columns)(Matrix<const T> from, Index rows, Index columns, Matrix<T> to) = nullptr;

  [[nodiscard]] Index words(Index depth) const {
    // This divides by per_word, which is 1, 2 or 4, without a slow division.
    return (depth + per_word - 1) >> per_word / 2;
  }
};

// A target's lower precisions, each with and without the processor's native dot product.
struct NarrowKernels {
  GemmKernels<float> bfloat16;
  GemmKernels<float> int8;
  GemmKernels<float> native_bfloat16;
  GemmKernels<float> native_int8;
};

// A StageOp and the tile that it works on. Every buffer is (rows, columns), and `columns` is a
// whole number of panels, at least one.
template <class T>
struct StageArgs {
  Index rows;
  Index columns;
  Matrix<T>* registers;  // the buffers, then room for the others; all are overwritten
  Index buffer_count;
  const double* constants;
  Index constant_count;
  Index temporaries;
  const StageInstruction* instructions;
  Index instruction_count;
};

// The operands of a layer norm over several gates (parts). The statistics cover whole rows of all
// parts, but only columns [begin, end) of each part are written.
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
  T rate;  // includes the first moment's bias correction
  T beta1;
  T beta2;
  T one_minus_beta1;
  T one_minus_beta2;
  T second_correction;  // 1 / sqrt(1 - beta2^step)
  T epsilon;
  T shrink;  // 1 - learning rate * weight decay
  T gradient_scale;
};

// A weight array followed by its optimiser moments; unused slots are null. A step writes new
// arrays, because a running call may still be reading the old ones.
template <class T>
using Slots = std::array<T*, 3>;

template <class T>
struct SparseRow {
  const T* values;
  const std::int32_t* columns;
  Index size;
};

// A row's two smallest values, and the first index of the smallest.
template <class T>
struct Ranking {
  T least;
  T second;
  std::int32_t index;
};

// The shape of the block of points that `nearest_of_lanes` takes.
template <class T>
constexpr Index kNarrowRows = 2 * kPanel<T>;
constexpr Index kMaxNarrowColumns = 15;

template <class T>
struct DistanceKernels {
  // The result is NaN or infinite if any value is.
  T (*largest_magnitude)(const T* values, Index count);
  // Writes to[i] = from[rows[i]] * scale - origin, padded to whole vectors, and its squared norm to
  // squared_norms[i], for `count` rows.
  void (*centre_rows)(Matrix<const T> from, const Index* rows, Index count, Index columns, T scale,
                      const T* origin, Matrix<T> to, T* squared_norms);
  void (*widen_uint8)(const std::uint8_t* from, Index count, T* to);
  void (*widen_float16)(const std::uint16_t* bits, Index count, T* to);
  // Lists the indices of the values that are at most `limit`, and returns how many there are.
  // `count` must be a whole number of panels.
  Index (*list_at_most)(const T* values, Index count, T limit, std::int32_t* indices);
  // out = addend + (row * scale) × the first `count` panels
  void (*sparse_gemv)(SparseRow<T> row, T scale, Matrix<const T> panels, Index count,
                      const T* addend, T* out);
  // `columns` must be a whole number of panels, here and in `shift_row`.
  void (*rank_rows)(Matrix<const T> scores, Index rows, Index columns, Ranking<T>* rankings);
  // `points` is (columns, kNarrowRows), and the centres are packed as in `Centres`. The three rows
  // of `found` get the nearest centre's index, an upper bound on the distance to it, and a lower
  // bound on the distance to any other.
  void (*nearest_of_lanes)(const T* points, Index columns, T scale, const T* origin,
                           Matrix<const T> panels, const T* norms, Index count, T* found);
  // Returns |point * scale - centre|^2.
  T (*squared_distance)(const T* point, T scale, const T* centre, Index count);
  // sums += factor * values
  void (*add_in_double)(const T* values, double factor, Index count, double* sums);
  // Adds `shift` to each value, and returns the least result.
  T (*shift_row)(T* row, Index columns, T shift);
  // Returns the sum of weights * max(before - after, 0) over `count` panels.
  T (*weighted_gain)(const T* before, const T* weights, Matrix<const T> after, Index count);
  // out = exp(squared * factors)
  void (*gaussians)(const T* squared, const T* factors, Index count, T* out);
  // out = sqrt(squared) * factor
  void (*square_roots)(const T* squared, T factor, Index count, T* out);
};

template <class T>
struct Kernels {
  GemmKernels<T> full;
  void (*gemm_in_place)(const InPlaceArgs<T>&);
  // Runs multiply-adds on registers alone, to measure the peak rate, and returns how many it ran.
  Index (*spin_multiply_adds)();
  // Packs `from`, which is (depth, columns), as the right operand of a GEMM. Padding is zero.
  void (*pack)(Matrix<const T> from, Index rows, Index columns, Matrix<T> panels);
  // Packs the transpose of `from`, so that its rows become the columns of the panels.
  void (*pack_transposed)(Matrix<const T> from, Index rows, Index columns, Matrix<T> panels);

  void (*run_stage)(const StageArgs<T>&);
  // Applies one run of a gather to each row.
  void (*move_columns)(Matrix<const T> from, Index rows, const Run&, Combine, Matrix<T> to);
  void (*norm_forward)(const NormArgs<T>&);
  void (*norm_backward)(const NormArgs<T>&);
  CommandKernels<T> commands;

  // These copy between the rows of a time block and the sequence, with one StepRow for each row.
  void (*gather)(Sequence<const T> from, const StepRow*, Index rows, Index columns, Matrix<T> to);
  void (*scatter)(Matrix<const T> from, const StepRow*, Index rows, Index columns, Sequence<T> to,
                  bool add);
  // Sums the rows of `from` into `to`, which is (columns). Unless `factor` is null, each row is
  // first multiplied elementwise by its row of `factor`.
  void (*sum_rows)(Matrix<const T> from, Matrix<const T> factor, Index rows, Index columns, T* to,
                   bool add);
  void (*draw_mask)(const Mask&, std::uint64_t seed, Index first_step, const StepRow*, Index rows,
                    Index first_column, Index columns, Matrix<T> to);

  // Returns -log softmax(logits)[target]. Unless `gradient` is null, writes the gradient times
  // `scale` there.
  T (*cross_entropy)(const T* logits, Index count, Index target, T scale, T* gradient);
  // Returns the sum of (a - b)^2, and writes scale * (a - b).
  double (*squared_error)(const T* a, const T* b, Index count, T scale, T* gradient);
  double (*sum_of_squares)(const T* values, Index count);
  // Both optimiser steps return whether everything that they wrote is finite.
  bool (*sgd)(const SgdArgs<T>&, const T* gradient, Slots<const T> from, Slots<T> to, Index count);
  bool (*adam)(const AdamArgs<T>&, const T* gradient, Slots<const T> from, Slots<T> to,
               Index count);

  DistanceKernels<T> distance;
};

// Returns the kernels of the best target that this processor runs, or of the one that RNNFAST_ISA
// names.
template <class T>
const Kernels<T>& kernels();

template <class T>
const GemmKernels<T>& gemm_kernels(Precision precision);

// Returns whether a lower precision runs on the processor's native dot product.
bool is_native(Precision precision);
// Lets tests force the native dot products on, where they exist, or off. std::nullopt restores the
// default, which is whichever is faster.
void use_native(std::optional<bool> native);

std::string current_target();
// Lists the targets of this build that this processor runs, best first.
std::vector<std::string> available_targets();
void use_target(const std::string& name);

}  // namespace rnnfast
