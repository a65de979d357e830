// The one matrix product: register tiles over packed strips.
#pragma once

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/prefetch.h"
#include "simd/vec.h"

namespace rnnfast::RNNFAST_TARGET {

constexpr int kStripVectors = kLineBytes / kVectorBytes;
// Three quarters of the registers accumulate; the rest hold weights and the broadcast operand.
constexpr int kAccumulators = kRegisters * 3 / 4;
constexpr int kMaxTileRows = kStripVectors == 1 ? 8 : kAccumulators / kStripVectors;
constexpr int kMaxTileStrips = 8 / kStripVectors;

constexpr int lesser(int a, int b) { return a < b ? a : b; }

// The most rows beside `strips` strips, and the reverse.
constexpr int tile_rows(int strips) {
  const int vectors = strips * kStripVectors;
  return lesser(kMaxTileRows, lesser(kAccumulators, kRegisters - 1 - lesser(vectors, 4)) / vectors);
}

constexpr int tile_strips(Index rows) {
  constexpr int kTall = kStripVectors == 1 ? 4 : 1;
  // One pass over the weights instead of two.
  if (kStripVectors == 1 && (rows == 7 || rows == 8)) return 3;
  if (rows > 3) return kTall;
  const int fitting = kAccumulators / kStripVectors / static_cast<int>(rows);
  return rows == 1 ? kMaxTileStrips : lesser(fitting, kMaxTileStrips / 2);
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

// How a tile sums its words. `start` and `finish` get the beginnings of a row and a strip.
template <class T>
struct Full {
  using Word = T;
  using Sum = Vec<T>;
  static constexpr Index kHeader = 0;
  static constexpr int kMostRows = kMaxTileRows;

  RNNFAST_INLINE static Sum start(const T* /*left*/) { return 0; }
  RNNFAST_INLINE static Sum add(Sum sum, const T* left, Vec<T> right) {
    return multiply_add(*left, right, sum);
  }
  RNNFAST_INLINE static Vec<T> finish(Sum sum, const T* /*left*/, const T* /*right*/) {
    return sum;
  }
};

template <class Way, int kRows, int kStrips, class T = typename Way::Word>
void multiply_tile(const ProductArgs<T>& args, Index row, Index strip, const Lookahead* ahead) {
  using V = Vec<T>;
  constexpr int kVectors = kStrips * kStripVectors;
  // Pragmas, as `unroll` takes several times as long to compile for so many tiles.
  const auto each = [](auto body) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) body(r, v);
    }
  };
  const auto vector_at = [](int v, Index strip_stride) {
    return v / kStripVectors * strip_stride + v % kStripVectors * V::kLanes;
  };
  const FactorArgs<T>& first = args.factors[0];
  const auto row_start = [&](int r) { return first.left + (row + r) * first.row_stride; };

  std::array<std::array<typename Way::Sum, kVectors>, kRows> running;
  each([&](int r, int v)
           __attribute__((always_inline)) { running[r][v] = Way::start(row_start(r)); });
  for (int index = 0; index < args.factor_count; ++index) {
    const FactorArgs<T>& factor = args.factors[index];
    const T* left = factor.left + row * factor.row_stride + Way::kHeader;
    const T* right = factor.strips.data + strip * factor.strips.stride + Way::kHeader * kStrip<T>;
    const T* const end = right + factor.depth * kStrip<T>;
    const Index row_stride = factor.row_stride;
    const Index depth_stride = factor.depth_stride;
    const Index strip_stride = factor.strips.stride;
    const auto add_step = [&]() __attribute__((always_inline)) {
      each([&](int r, int v) __attribute__((always_inline)) {
        const V weights = V::load(right + vector_at(v, strip_stride));
        running[r][v] = Way::add(running[r][v], left + r * row_stride, weights);
      });
    };
    if (kRows >= kFewestRowsToLookAhead && ahead != nullptr) {
      auto [address, step] = ahead[index];
      for (; right != end; right += kStrip<T>, left += depth_stride, address += step) {
        prefetch_to_l2(address);
        add_step();
      }
    } else {
      const Index step = kRows >= kFewestRowsToLookAhead ? 1 : depth_stride;  // see has_lookahead
      for (; right != end; right += kStrip<T>, left += step) add_step();
    }
  }

  std::array<std::array<V, kVectors>, kRows> sums;
  const auto each_sum = [&](auto body) __attribute__((always_inline)) {
    each([&](int r, int v) __attribute__((always_inline)) { body(r, v, sums[r][v]); });
  };
  each_sum([&](int r, int v, V& sum) __attribute__((always_inline)) {
    const auto [strips, stride] = first.strips;
    sum = Way::finish(running[r][v], row_start(r), strips + strip * stride + vector_at(v, stride));
  });

  const Index column = strip * kStrip<T>;
  const Index columns = args.columns - column;
  T* const out = args.out.data + row * args.out.stride + column;
  const Index out_stride = args.out.stride;
  const Index addend_stride = args.addend.stride;
  const T* const addend =
      args.addend.data == nullptr ? nullptr : args.addend.data + row * addend_stride + column;

  if (columns >= kStrips * kStrip<T>) {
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
  // The edge of an array without padding.
  std::array<T, kRows * kStrips * kStrip<T>> edge;
  each_sum([&](int r, int v, V& sum) __attribute__((always_inline)) {
    sum.store(&edge[(r * kVectors + v) * V::kLanes]);
  });
  store_edge<T>({edge.data(), kStrips * kStrip<T>}, {addend, addend_stride}, kRows, columns,
                {out, out_stride});
}

template <class T>
using Tile = void (*)(const ProductArgs<T>&, Index row, Index strip, const Lookahead*);

// Indexed by [strips - 1][rows - 1]; null for shapes that are never chosen.
template <class Way>
constexpr auto kTiles = [] {
  std::array<std::array<Tile<typename Way::Word>, kMaxTileRows>, kMaxTileStrips> tiles{};
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    (
        [&] {
          constexpr int kStrips = kIndex / kMaxTileRows + 1;
          constexpr int kRows = kIndex % kMaxTileRows + 1;
          if constexpr (kStrips <= tile_strips(kRows) &&
                        kRows <= lesser(tile_rows(kStrips), Way::kMostRows)) {
            tiles[kStrips - 1][kRows - 1] = multiply_tile<Way, kRows, kStrips>;
          }
        }(),
        ...);
  }(std::make_integer_sequence<int, kMaxTileRows * kMaxTileStrips>{});
  return tiles;
}();

// Cuts `total` into parts of at most `most`, as even as can be: 20 rows become 5+5+5+5, where
// 6+6+6+2 would leave the last tile waiting on its own sums.
struct Parts {
  Index count = 1;
  Index size;
  Index larger = 0;  // so many have one more

  RNNFAST_INLINE Parts(Index total, int most) : size(total) {
    if (total <= most) return;
    count = (size + most - 1) / most;
    larger = size % count;
    size /= count;
  }
  [[nodiscard]] RNNFAST_INLINE int at(Index part) const {
    return static_cast<int>(size) + (part < larger ? 1 : 0);
  }
};

template <class Way, class T = typename Way::Word>
void multiply(const ProductArgs<T>& args) {
  if (args.rows == 0 || args.columns == 0) return;
  const Parts widths((args.columns + kStrip<T> - 1) / kStrip<T>, tile_strips(args.rows));
  const Parts heights(args.rows, lesser(tile_rows(widths.at(0)), Way::kMostRows));
  const bool looks_ahead = has_lookahead(args.factors[0]);
  std::array<Lookahead, kMaxFactors> ahead;
  for (Index part = 0, strip = 0; part < widths.count; strip += widths.at(part++)) {
    const int width = widths.at(part);
    for (Index tile = 0, row = 0; tile < heights.count; row += heights.at(tile++)) {
      for (int index = 0; looks_ahead && index < args.factor_count; ++index) {
        ahead[index] = look_ahead(
            args.factors[index],
            {row, tile, heights.count, part + 1 < widths.count ? strip + width : 0, widths.at(0)});
      }
      if (looks_ahead) fetch_results(args, {row, row + heights.at(tile)}, strip, width);
      kTiles<Way>[width - 1][heights.at(tile) - 1](args, row, strip,
                                                   looks_ahead ? ahead.data() : nullptr);
    }
  }
}

template <class T>
Index spin_multiply_adds() {
  constexpr int kRounds = 10000;
  volatile T opaque = 0.5;  // keeps the compiler from working the sums out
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
