// The one matrix product: register tiles over packed strips.
#pragma once

#include "cpu/kernels.h"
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

template <class T, int kRows, int kStrips>
void multiply_tile(const ProductArgs<T>& args, Index row, Index strip) {
  using V = Vec<T>;
  constexpr int kVectors = kStrips * kStripVectors;
  std::array<std::array<V, kVectors>, kRows> sums;
  const auto each_sum = [&](auto body) __attribute__((always_inline)) {
    unroll<kRows>([&](auto r) __attribute__((always_inline)) {
      unroll<kVectors>([&](auto v) __attribute__((always_inline)) { body(r, v, sums[r][v]); });
    });
  };
  each_sum([](int, int, V& sum) __attribute__((always_inline)) { sum = 0; });

  for (int index = 0; index < args.factor_count; ++index) {
    const FactorArgs<T>& factor = args.factors[index];
    const T* left = factor.left + row * factor.row_stride;
    const T* right = factor.strips.data + strip * factor.strips.stride;
    const T* const end = right + factor.depth * kStrip<T>;
    const Index row_stride = factor.row_stride;
    const Index depth_stride = factor.depth_stride;
    const Index strip_stride = factor.strips.stride;
    for (; right != end; right += kStrip<T>, left += depth_stride) {
      each_sum([&](int r, int v, V& sum) __attribute__((always_inline)) {
        const V weights =
            V::load(right + v / kStripVectors * strip_stride + v % kStripVectors * V::kLanes);
        sum = multiply_add(left[r * row_stride], weights, sum);
      });
    }
  }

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
using Tile = void (*)(const ProductArgs<T>&, Index row, Index strip);

// Indexed by [strips - 1][rows - 1]; null for shapes that are never chosen.
template <class T>
constexpr auto kTiles = [] {
  std::array<std::array<Tile<T>, kMaxTileRows>, kMaxTileStrips> tiles{};
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    (
        [&] {
          constexpr int kStrips = kIndex / kMaxTileRows + 1;
          constexpr int kRows = kIndex % kMaxTileRows + 1;
          if constexpr (kStrips <= tile_strips(kRows) && kRows <= tile_rows(kStrips)) {
            tiles[kStrips - 1][kRows - 1] = multiply_tile<T, kRows, kStrips>;
          }
        }(),
        ...);
  }(std::make_integer_sequence<int, kMaxTileRows * kMaxTileStrips>{});
  return tiles;
}();

// Cuts `total` into parts of at most `most`, as even as can be: 20 rows become 5+5+5+5, where
// 6+6+6+2 would leave the last tile waiting on its own sums.
template <class Body>
RNNFAST_INLINE void for_each_part(Index total, int most, Body body) {
  if (total <= most) {
    if (total > 0) body(0, total);
    return;
  }
  const Index parts = (total + most - 1) / most;
  const Index size = total / parts;
  const Index larger = total % parts;
  for (Index part = 0, first = 0; part < parts; ++part) {
    const Index count = size + (part < larger ? 1 : 0);
    body(first, count);
    first += count;
  }
}

template <class T>
void multiply(const ProductArgs<T>& args) {
  if (args.rows == 0) return;
  const Index strips = (args.columns + kStrip<T> - 1) / kStrip<T>;
  for_each_part(strips, tile_strips(args.rows), [&](Index strip, Index width) {
    for_each_part(args.rows, tile_rows(static_cast<int>(width)), [&](Index row, Index height) {
      kTiles<T>[width - 1][height - 1](args, row, strip);
    });
  });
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
