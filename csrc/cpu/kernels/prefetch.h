// Software prefetching for GEMM: what each tile loads into the L2 cache for the tiles after it.
#pragma once

#include "cpu/kernels/kernels.h"
#include "simd/vec.h"

namespace rnnfast::RNNFAST_TARGET {

// A tile with fewer rows is already bound by its own loads, so it has no time to prefetch.
constexpr int kMinRowsToPrefetch = 4;

// The addresses that a microkernel prefetches: one for each k, `step` bytes apart. They need not be
// valid.
struct PrefetchStream {
  std::uintptr_t address;
  Index step;
};

struct TileIndex {
  Index row;
  Index row_tile;  // the index among the tiles that read the same panels
  Index row_tiles;
  Index next_panel;  // 0 if these are the GEMM's last panels
  Index panels;
};

template <class T>
RNNFAST_INLINE bool needs_prefetch(const GemmFactor<T>& factor) {
  return factor.depth_stride != 1 || factor.next_panels.data != nullptr;
}

template <class T>
RNNFAST_INLINE PrefetchStream plan_prefetch(const GemmFactor<T>& factor, const TileIndex& tile) {
  const auto at = [](const T* data) { return reinterpret_cast<std::uintptr_t>(data); };
  // A transposed left operand needs a new cache line for each k, at a stride too large for the
  // hardware prefetcher.
  if (factor.depth_stride != 1) {
    return {at(factor.left + tile.row) + 3 * kLineBytes / 2,
            factor.depth_stride * Index{sizeof(T)}};
  }
  // Weights that are not in L2 arrive several times more slowly than one tile consumes them, and a
  // burst of prefetches stalls just as a miss does. So up to four tiles share the prefetching of a
  // panel.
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

// Takes the share of `ahead` that suits a tile of this many outputs.
RNNFAST_INLINE PrefetchStream take_share(ReadAhead& ahead, Index outputs, Index depth) {
  if (ahead.count == 0) return {reinterpret_cast<std::uintptr_t>(&ahead), 0};
  ReadAhead::Runs& runs = ahead.runs[ahead.count - 1];
  const auto wanted =
      static_cast<Index>(ahead.bytes_per_multiply_add * static_cast<float>(outputs)) + 1;
  const PrefetchStream stream{runs.address + ahead.done, wanted < kLineBytes ? wanted : kLineBytes};
  ahead.done += stream.step * depth;
  if (ahead.done >= runs.bytes) {
    ahead.done = 0;
    runs.address += runs.stride;
    if (--runs.count == 0) --ahead.count;
  }
  return stream;
}

// Prefetches a tile's output while the tile is accumulated. When the weights do not fit in cache,
// they have evicted the output too.
template <class T>
RNNFAST_INLINE void prefetch_results(const GemmArgs<T>& args, Range rows, Index panel, int panels) {
  for (Index row = rows.begin; row < rows.end; ++row) {
    // The loop covers one extra line, because a row may not be aligned.
    for (Index line = panel; line <= panel + panels; ++line) {
      prefetch(args.out.data, row * args.out.stride + line * kPanel<T>);
    }
  }
}

}  // namespace rnnfast::RNNFAST_TARGET
