// What a tile fetches into the second-level cache for the tiles after it.
#pragma once

#include "cpu/kernels/kernels.h"
#include "simd/vec.h"

namespace rnnfast::RNNFAST_TARGET {

// Fewer leave no time between a tile's own loads.
constexpr int kFewestRowsToLookAhead = 4;

// One address for each step of the depth. They need not exist.
struct Lookahead {
  std::uintptr_t address;
  Index step;
};

struct TilePlace {
  Index row;
  Index row_tile;  // among those that pass over the same strips
  Index row_tiles;
  Index next_strip;  // 0 after the product's last ones
  Index strips;
};

template <class T>
RNNFAST_INLINE bool has_lookahead(const FactorArgs<T>& factor) {
  return factor.depth_stride != 1 || factor.next_strips.data != nullptr;
}

template <class T>
RNNFAST_INLINE Lookahead look_ahead(const FactorArgs<T>& factor, const TilePlace& place) {
  const auto at = [](const T* data) { return reinterpret_cast<std::uintptr_t>(data); };
  // A transposed left side has a line for each step, too far apart for the processor to foresee.
  if (factor.depth_stride != 1) {
    return {at(factor.left + place.row) + 3 * kLineBytes / 2,
            factor.depth_stride * Index{sizeof(T)}};
  }
  // Weights that outgrow the cache arrive at a fraction of the speed at which one tile uses them.
  // So up to four tiles share the fetching of a strip: a burst would stall as a miss does.
  const int halvings =
      (place.row_tiles >= 2 * place.strips ? 1 : 0) + (place.row_tiles >= 4 * place.strips ? 1 : 0);
  const Index strip = place.row_tile >> halvings;
  const Matrix<const T> next = place.next_strip > 0 ? factor.strips : factor.next_strips;
  if (strip >= place.strips || next.data == nullptr) return {at(factor.left), 0};
  const Index step = kLineBytes >> halvings;
  const Index part = place.row_tile - (strip << halvings);
  return {at(next.data) + (place.next_strip + strip) * next.stride * sizeof(T) +
              part * factor.depth * step,
          step};
}

// Where weights leave the cache, so do results. They can arrive while their tile is summed.
template <class T>
RNNFAST_INLINE void fetch_results(const ProductArgs<T>& args, Range rows, Index strip, int strips) {
  for (Index row = rows.begin; row < rows.end; ++row) {
    // One line more, for rows that are not aligned.
    for (Index line = strip; line <= strip + strips; ++line) {
      prefetch(args.out.data, row * args.out.stride + line * kStrip<T>);
    }
  }
}

}  // namespace rnnfast::RNNFAST_TARGET
