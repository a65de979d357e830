// What a tile fetches into the second-level cache for the tiles after it.
#pragma once

#include "cpu/kernels/kernels.h"
#include "simd/vec.h"

namespace rnnfast::RNNFAST_TARGET {

// Fewer leave no time between a tile's own loads.
constexpr int kMinRowsToPrefetch = 4;

// One address for each step of the depth. They need not exist.
struct PrefetchStream {
  std::uintptr_t address;
  Index step;
};

struct TileIndex {
  Index row;
  Index row_tile;  // among those that pass over the same strips
  Index row_tiles;
  Index next_panel;  // 0 after the product's last ones
  Index panels;
};

template <class T>
RNNFAST_INLINE bool needs_prefetch(const GemmFactor<T>& factor) {
  return factor.depth_stride != 1 || factor.next_panels.data != nullptr;
}

template <class T>
RNNFAST_INLINE PrefetchStream plan_prefetch(const GemmFactor<T>& factor, const TileIndex& tile) {
  const auto at = [](const T* data) { return reinterpret_cast<std::uintptr_t>(data); };
  // A transposed left side has a line for each step, too far apart for the processor to foresee.
  if (factor.depth_stride != 1) {
    return {at(factor.left + tile.row) + 3 * kLineBytes / 2,
            factor.depth_stride * Index{sizeof(T)}};
  }
  // Weights that outgrow the cache arrive at a fraction of the speed at which one tile uses them.
  // So up to four tiles share the fetching of a strip: a burst would stall as a miss does.
  const int halvings =
      (tile.row_tiles >= 2 * tile.panels ? 1 : 0) + (tile.row_tiles >= 4 * tile.panels ? 1 : 0);
  const Index panel = tile.row_tile >> halvings;
  const Matrix<const T> next = tile.next_panel > 0 ? factor.panels : factor.next_panels;
  if (panel >= tile.panels || next.data == nullptr) return {at(factor.left), 0};
  const Index step = kLineBytes >> halvings;
  const Index part = tile.row_tile - (panel << halvings);
  return {at(next.data) + (tile.next_panel + panel) * next.stride * sizeof(T) +
              part * factor.depth * step,
          step};
}

// Where weights leave the cache, so do results. They can arrive while their tile is summed.
template <class T>
RNNFAST_INLINE void prefetch_results(const GemmArgs<T>& args, Range rows, Index panel, int panels) {
  for (Index row = rows.begin; row < rows.end; ++row) {
    // One line more, for rows that are not aligned.
    for (Index line = panel; line <= panel + panels; ++line) {
      prefetch(args.out.data, row * args.out.stride + line * kPanel<T>);
    }
  }
}

}  // namespace rnnfast::RNNFAST_TARGET
