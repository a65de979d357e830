// The engine's one GEMM (matrix product), for every cell, precision and gradient.
//
// The right operand is packed in panels one cache line wide. A microkernel keeps a tile of the
// output in registers while it runs along the whole depth. In float32 a full tile is 6 rows by 4
// panels (24 of 32 registers) with AVX-512, and 6 rows by 1 panel (12 of 16) with AVX2. Products
// with fewer rows use wider tiles.
#pragma once

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/prefetch.h"
#include "simd/vec.h"

namespace rnnfast::RNNFAST_TARGET {

constexpr int kPanelVectors = kLineBytes / kVectorBytes;
// Three quarters of the registers accumulate; the rest hold weights and the broadcast operand.
constexpr int kAccumulators = kRegisters * 3 / 4;
constexpr int kMaxTileRows = kPanelVectors == 1 ? 8 : kAccumulators / kPanelVectors;
constexpr int kMaxTilePanels = 8 / kPanelVectors;

constexpr int min_of(int a, int b) { return a < b ? a : b; }

// `tile_rows` gives the most rows that fit in registers with this many panels, and `tile_panels`
// the number of panels to use for this many rows.
constexpr int tile_rows(int panels) {
  const int vectors = panels * kPanelVectors;
  return min_of(kMaxTileRows, min_of(kAccumulators, kRegisters - 1 - min_of(vectors, 4)) / vectors);
}

constexpr int tile_panels(Index rows) {
  constexpr int kTall = kPanelVectors == 1 ? 4 : 1;
  // Three panels let 7 or 8 rows fit in one tile, so the weights are read once instead of twice.
  if (kPanelVectors == 1 && (rows == 7 || rows == 8)) return 3;
  if (rows > 3) return kTall;
  const int fitting = kAccumulators / kPanelVectors / static_cast<int>(rows);
  return rows == 1 ? kMaxTilePanels : min_of(fitting, kMaxTilePanels / 2);
}

template <class T>
[[gnu::noinline]] void store_edge(Matrix<const T> sums, Matrix<const T> addend, Index rows,
                                  Index columns, Matrix<T> out) {
  for (Index row = 0; row < rows; ++row) {
    for_each_vector<T>(columns, [&](auto load, auto store) {
      Vec<T> sum = load(sums.data + row * sums.stride);
      if (addend.data != nullptr) sum = sum + load(addend.data + row * addend.stride);
      store(out.data + row * out.stride, sum);
    });
  }
}

// An accumulator policy tells the microkernel how to multiply and add words; this one is for full
// precision. `start` and `finish` receive the beginning of the row and of the panel, where int8
// keeps its header.
template <class T>
struct FullPrecision {
  using Word = T;
  using Sum = Vec<T>;
  static constexpr Index kHeader = 0;
  static constexpr int kMaxRows = kMaxTileRows;

  RNNFAST_INLINE static Sum start(const T* /*left*/) { return 0; }
  RNNFAST_INLINE static Sum add(Sum sum, const T* left, Vec<T> right) {
    return multiply_add(*left, right, sum);
  }
  RNNFAST_INLINE static Vec<T> finish(Sum sum, const T* /*left*/, const T* /*right*/) {
    return sum;
  }
};

template <class Accumulator, int kRows, int kPanels, class T = typename Accumulator::Word>
void gemm_microkernel(const GemmArgs<T>& args, Index row, Index panel,
                      const PrefetchStream* streams) {
  using V = Vec<T>;
  constexpr int kVectors = kPanels * kPanelVectors;
  // These loops use pragmas, because `unroll` takes several times as long to compile for so many
  // tile shapes.
  const auto each = [](auto body) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) body(r, v);
    }
  };
  const auto vector_at = [](int v, Index panel_stride) {
    return v / kPanelVectors * panel_stride + v % kPanelVectors * V::kLanes;
  };
  const GemmFactor<T>& first = args.factors[0];
  const auto row_start = [&](int r) { return first.left + (row + r) * first.row_stride; };

  std::array<std::array<typename Accumulator::Sum, kVectors>, kRows> running;
  each([&](int r, int v)
           __attribute__((always_inline)) { running[r][v] = Accumulator::start(row_start(r)); });
  for (int index = 0; index < args.factor_count; ++index) {
    const GemmFactor<T>& factor = args.factors[index];
    const Index first_word = Accumulator::kHeader + factor.skipped;
    const T* left = factor.left + row * factor.row_stride + first_word;
    const T* right = factor.panels.data + panel * factor.panels.stride + first_word * kPanel<T>;
    const T* const end = right + factor.depth * kPanel<T>;
    const Index row_stride = factor.row_stride;
    const Index depth_stride = factor.depth_stride;
    const Index panel_stride = factor.panels.stride;
    const auto add_step = [&]() __attribute__((always_inline)) {
      each([&](int r, int v) __attribute__((always_inline)) {
        const V weights = V::load(right + vector_at(v, panel_stride));
        running[r][v] = Accumulator::add(running[r][v], left + r * row_stride, weights);
      });
    };
    if (kRows >= kMinRowsToPrefetch && streams != nullptr) {
      auto [address, step] = streams[index];
      for (; right != end; right += kPanel<T>, left += depth_stride, address += step) {
        prefetch_to_l2(address);
        add_step();
      }
    } else {
      // A transposed left side always takes the branch above, so tall tiles have unit stride here.
      const Index step = kRows >= kMinRowsToPrefetch ? 1 : depth_stride;
      for (; right != end; right += kPanel<T>, left += step) add_step();
    }
  }

  std::array<std::array<V, kVectors>, kRows> sums;
  const auto each_sum = [&](auto body) __attribute__((always_inline)) {
    each([&](int r, int v) __attribute__((always_inline)) { body(r, v, sums[r][v]); });
  };
  each_sum([&](int r, int v, V& sum) __attribute__((always_inline)) {
    const auto [panels, stride] = first.panels;
    sum = Accumulator::finish(running[r][v], row_start(r),
                              panels + panel * stride + vector_at(v, stride));
  });

  const Index column = panel * kPanel<T>;
  const Index columns = args.columns - column;
  T* const out = args.out.data + row * args.out.stride + column;
  const Index out_stride = args.out.stride;
  const Index addend_stride = args.addend.stride;
  const T* const addend =
      args.addend.data == nullptr ? nullptr : args.addend.data + row * addend_stride + column;

  if (columns >= kPanels * kPanel<T>) {
    if (addend != nullptr) {
      each_sum([&](int r, int v, V& sum) __attribute__((always_inline)) {
        sum = sum + V::load(addend + r * addend_stride + v * V::kLanes);
      });
    }
    each_sum([&](int r, int v, V& sum) __attribute__((always_inline)) {
      sum.store(out + r * out_stride + v * V::kLanes);
    });
    return;
  }
  // The tile overhangs the last column of an unpadded array, so it is stored through a buffer.
  std::array<T, kRows * kPanels * kPanel<T>> edge;
  each_sum([&](int r, int v, V& sum) __attribute__((always_inline)) {
    sum.store(&edge[(r * kVectors + v) * V::kLanes]);
  });
  store_edge<T>({edge.data(), kPanels * kPanel<T>}, {addend, addend_stride}, kRows, columns,
                {out, out_stride});
}

template <class T>
using Microkernel = void (*)(const GemmArgs<T>&, Index row, Index panel, const PrefetchStream*);

// The microkernels are indexed by [panels - 1][rows - 1]. Shapes that are never chosen are null.
template <class Accumulator>
constexpr auto kMicrokernels = [] {
  std::array<std::array<Microkernel<typename Accumulator::Word>, kMaxTileRows>, kMaxTilePanels>
      tiles{};
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    (
        [&] {
          constexpr int kPanels = kIndex / kMaxTileRows + 1;
          constexpr int kRows = kIndex % kMaxTileRows + 1;
          if constexpr (kPanels <= tile_panels(kRows) &&
                        kRows <= min_of(tile_rows(kPanels), Accumulator::kMaxRows)) {
            tiles[kPanels - 1][kRows - 1] = gemm_microkernel<Accumulator, kRows, kPanels>;
          }
        }(),
        ...);
  }(std::make_integer_sequence<int, kMaxTileRows * kMaxTilePanels>{});
  return tiles;
}();

// Splits `total` as evenly as possible into parts of at most `most`. 20 rows become 5+5+5+5,
// because with 6+6+6+2 the last tile would have too few accumulators to hide the FMA latency.
struct EvenSplit {
  Index count = 1;
  Index size;
  Index larger = 0;  // the number of parts that have size + 1

  RNNFAST_INLINE EvenSplit(Index total, int most) : size(total) {
    if (total <= most) return;
    count = (size + most - 1) / most;
    larger = size % count;
    size /= count;
  }
  [[nodiscard]] RNNFAST_INLINE int at(Index part) const {
    return static_cast<int>(size) + (part < larger ? 1 : 0);
  }
};

template <class Accumulator, class T = typename Accumulator::Word>
void gemm(const GemmArgs<T>& args) {
  if (args.rows == 0 || args.columns == 0) return;
  const EvenSplit widths((args.columns + kPanel<T> - 1) / kPanel<T>, tile_panels(args.rows));
  const EvenSplit heights(args.rows, min_of(tile_rows(widths.at(0)), Accumulator::kMaxRows));
  const bool prefetches = needs_prefetch(args.factors[0]);
  const bool reads_ahead = !prefetches && heights.size >= kMinRowsToPrefetch &&
                           args.ahead != nullptr && args.ahead->count > 0;
  std::array<PrefetchStream, kMaxFactors> streams;
  for (Index part = 0, panel = 0; part < widths.count; panel += widths.at(part++)) {
    const int width = widths.at(part);
    for (Index tile = 0, row = 0; tile < heights.count; row += heights.at(tile++)) {
      for (int index = 0; prefetches && index < args.factor_count; ++index) {
        streams[index] = plan_prefetch(
            args.factors[index],
            {row, tile, heights.count, part + 1 < widths.count ? panel + width : 0, widths.at(0)});
      }
      if (prefetches) prefetch_results(args, {row, row + heights.at(tile)}, panel, width);
      for (int index = 0; reads_ahead && index < args.factor_count; ++index) {
        streams[index] = take_share(*args.ahead, heights.at(tile) * width * kPanel<T>,
                                    args.factors[index].depth);
      }
      kMicrokernels<Accumulator>[width - 1][heights.at(tile) - 1](
          args, row, panel, prefetches || reads_ahead ? streams.data() : nullptr);
    }
  }
}

template <class T>
Index spin_multiply_adds() {
  constexpr int kRounds = 10000;
  volatile T opaque = 0.5;  // prevents constant folding
  const Vec<T> factor = T(opaque);
  std::array<Vec<T>, kAccumulators> sums;
  unroll<kAccumulators>([&](auto i) { sums[i] = T(opaque); });
  for (int round = 0; round < kRounds; ++round) {
    unroll<kAccumulators>([&](auto i) { sums[i] = multiply_add(sums[i], factor, factor); });
  }
  unroll<kAccumulators>([&](auto i) { opaque = sums[i].raw[0]; });
  return Index{kRounds} * kAccumulators * Vec<T>::kLanes;
}

}  // namespace rnnfast::RNNFAST_TARGET
