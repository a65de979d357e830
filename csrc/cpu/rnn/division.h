// Decides how a call is divided between threads, by estimating the time of each way.
//
// There are four ways to use several cores, and a division may combine them all:
//
//   Shards      Each set of batch rows runs the whole stack, and never waits. Its team reads all
//               the weights, so they should about fit its L2 caches.
//   Lanes       Stages run at once: each layer one time block behind the layer below, or the two
//               directions of a layer. Threads wait once a block, or once a layer.
//   Row groups  A team splits a shard's rows. The groups wait for each other a few times a block.
//   Columns     A row group splits each gate's columns. A core reads only its own share of the
//               weights, but the group needs a barrier at every step.
//
// For example, training an LSTM of width 512 on 256 rows and 96 cores takes one shard, with 12 row
// groups of 8 threads. tests/layers/test_divisions.py has more.
#pragma once

#include <optional>

#include "plan/call.h"
#include "platform/machine.h"

namespace rnnfast {

// With fewer rows than this, a GEMM is bound by loading the weights.
constexpr Index kMinRows = 4;
// Inference has up to this many shards for each thread, so that a slow core can take fewer.
constexpr Index kMaxShardsPerThread = 8;

struct Division {
  Index shards = 1;
  int shards_at_once = 1;
  int lanes = 1;
  int row_groups = 1;
  int column_parts = 1;

  [[nodiscard]] int teams() const { return shards_at_once * lanes; }
  [[nodiscard]] int team_size() const { return row_groups * column_parts; }
  [[nodiscard]] int threads() const { return teams() * team_size(); }
};

// What a call costs. The counts of weights and elements are the largest in any one pass.
struct Workload {
  Workload() = default;
  // `weight_bytes` is the size of one weight, and `frames` is the total of the rows' lengths.
  Workload(const Plan& plan, Index weight_bytes, const Batch& batch, Index frames, bool record);

  // Returns the number of multiply-adds in the call's longest sweep.
  [[nodiscard]] Index work() const;
  // Returns the most rows in a time block. Training ignores `is_pipeline`, and the machine too,
  // because its shards and time blocks fix the order in which weight gradients are summed.
  [[nodiscard]] Index block_rows(bool is_pipeline) const;
  [[nodiscard]] Index recorded_shards() const;

  Index steps = 0;
  Index rows = 0;
  Index frames = 0;
  bool record = false;
  Index weight_bytes = 0;
  Index recurrent_weights = 0;
  Index pass_weights = 0;
  Index elements = 0;        // the values that a pass writes for each row
  Index width = 0;           // of the widest phase
  Index panels = 0;          // the same, in cache lines
  Index operand_panels = 0;  // of the widest operand of a product
  Index step_barriers = 0;   // for threads that split columns
  Index total_work = 0;      // the multiply-adds for each row, in all the passes
  Index stages = 0;
  Index stepping_passes = 0;  // A linear layer or a skip has no time loop.
  bool is_bidirectional = false;
};

// Returns the quickest division between at most this many threads.
Division divide(const Workload& load, const Machine& host, int threads);

// Makes `divide` return this division, as far as a call allows, so that tests can try them all.
void force_division(const std::optional<Division>& division);

// Returns whether weights that a row group splits by columns are still in its L2 caches when next
// used.
bool stays_in_cache(Index bytes, int column_parts);

}  // namespace rnnfast
