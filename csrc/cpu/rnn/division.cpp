#include "cpu/rnn/division.h"

#include <algorithm>
#include <bit>

#include "platform/threads.h"

namespace rnnfast {
namespace {

// Times are counted in float32 multiply-adds, of which a core does about 60 in a nanosecond.
constexpr double kPointwise = 4;      // one element of one operation
constexpr double kCrossing = 16;      // one element that another core reads
constexpr double kStepSetUp = 10000;  // the part of a step that no split shortens
constexpr double kBarrier = 80000;    // with the wait for the first values from other cores
constexpr double kArrival = 2000;     // what each thread adds to a barrier
constexpr double kWaking = 20000;     // one thread
// An efficiency core, or each of two SMT siblings, runs at about this share of a fast core's pace.
constexpr double kSlowPace = 0.6;

// Training must not depend on the machine, so it assumes this size of L2 cache.
constexpr Index kUsualL2 = Index{1} << 20;

std::optional<Division> forced;

double real(Index count) { return static_cast<double>(count); }

// Returns the rows for which a GEMM takes as long as loading its weights, from L2 or from beyond.
Index rows_to_hide_loads(double bytes, double l2_bytes) {
  if (bytes <= 0.6 * l2_bytes) return kMinRows;
  return bytes <= l2_bytes ? 6 : 16;
}

class Estimator {
 public:
  Estimator(const Workload& load, const Machine& host) : load_(load), host_(host) {}

  // Dealing more shards than teams evens out slow cores, and costs nothing while each is large.
  [[nodiscard]] Index count_shards(const Division& division) const {
    if (load_.record) return load_.recorded_shards();
    const double bytes = real(load_.pass_weights * load_.weight_bytes);
    const Index large = bytes <= 2 * real(host_.l2_bytes) ? 32 : 128;
    const Index teams = division.shards_at_once;
    if (teams == 1) return 1;
    return teams * std::clamp<Index>(load_.rows / (teams * large), 1, kMaxShardsPerThread);
  }

  [[nodiscard]] double time(const Division& division) const {
    const Index shard_frames = ceil_div(load_.frames, division.shards);
    const Index rows = ceil_div(load_.rows, division.shards);
    const Index block_rows = std::max(rows, load_.block_rows(division.lanes > 1));
    const Index blocks = ceil_div(shard_frames, block_rows);
    const double stepping = real(shard_frames) / real(rows) * step(division, rows);
    const double outside = real(blocks) * block(division, ceil_div(shard_frames, blocks));
    const double pass = stepping + outside;
    const double one_pass = std::max(real(load_.pass_weights), real(load_.elements) * kPointwise);
    double stack =
        stepping * real(load_.stepping_passes) + outside * real(load_.total_work) / one_pass;
    if (division.lanes > 1 && load_.is_bidirectional) {
      stack *= 0.52;
    } else if (division.lanes > 1) {
      // The last lane starts a block after the one before it, and so on.
      stack = std::max(stack / real(load_.stages), pass) *
              (real(ceil_div(load_.stages, division.lanes)) + (division.lanes - 1) / real(blocks));
    }
    return stack * real(ceil_div(division.shards, division.shards_at_once)) / pace(division) +
           kWaking * (division.threads() - 1);
  }

 private:
  [[nodiscard]] double column_share(const Division& division) const {
    return real(ceil_div(load_.panels, division.column_parts)) / real(load_.panels);
  }

  // The weights in `cached` compete for the cache with the `weights` that are multiplied.
  [[nodiscard]] double product(const Division& division, Index weights, Index cached,
                               double rows) const {
    const double l2_bytes = real(host_.l2_bytes) / (division.threads() > host_.cores ? 2 : 1);
    const double share = column_share(division) * real(load_.weight_bytes);
    return share / 4 * real(weights) *
           std::max(rows, real(rows_to_hide_loads(share * real(cached), l2_bytes)));
  }

  [[nodiscard]] double barrier(int threads) const {
    if (threads == 1) return 0;
    return (kBarrier + kArrival * threads) * (threads > host_.cluster_cores ? 3 : 1);
  }

  [[nodiscard]] double step(const Division& division, Index shard_rows) const {
    if (load_.stepping_passes == 0) return 0;
    const Index groups = std::clamp<Index>(shard_rows / kMinRows, 1, division.row_groups);
    const double rows = real(ceil_div(shard_rows, groups));
    const Index weights = load_.recurrent_weights;
    double time = kStepSetUp + product(division, weights, weights, rows) +
                  column_share(division) * rows * real(load_.elements) * kPointwise;
    if (division.column_parts > 1) {
      // BPTT reads all the gates across, where the forward step reads only the state.
      const double crossing = rows * real(load_.width) * kCrossing * (load_.record ? 2.5 : 1);
      time += real(load_.step_barriers) * (barrier(division.column_parts) + crossing);
    }
    return load_.record ? 2 * time : time;
  }

  // This is the work outside the time loop: the hoisted products, and the weights' gradients.
  [[nodiscard]] double block(const Division& division, Index block_rows) const {
    const double rows = real(block_rows) / division.row_groups;
    const Index hoisted = load_.pass_weights - load_.recurrent_weights;
    double products = product(division, hoisted, load_.pass_weights, rows);
    if (load_.record) {
      // For the weights' gradients, row groups split the operand's panels instead of its rows.
      const double share =
          real(ceil_div(load_.operand_panels, division.row_groups)) / real(load_.operand_panels);
      products = 2 * products + product(division, load_.pass_weights, load_.pass_weights,
                                        share * real(block_rows));
    }
    const double pointwise =
        load_.stepping_passes > 0 ? 0 : rows * real(load_.elements) * kPointwise;
    double sharing = 3 * barrier(division.team_size());
    if (division.row_groups > 1) {
      sharing += column_share(division) * rows * real(load_.elements) * kCrossing;
    }
    if (division.column_parts > 1) sharing += rows * real(load_.width) * kCrossing;
    return products + (load_.record ? 2 : 1) * (sharing + column_share(division) * pointwise);
  }

  // Threads that wait for each other go at the slowest one's pace. Lone threads that are dealt many
  // shards go at their mean.
  [[nodiscard]] double pace(const Division& division) const {
    const Index threads = division.threads();
    if (threads <= host_.fast_cores) return 1;
    if (threads > division.shards_at_once || division.shards < 3 * threads) return kSlowPace;
    const Index cores = std::min(threads, host_.cores);
    return (real(host_.fast_cores) + real(cores - host_.fast_cores) * kSlowPace +
            real(threads - cores) * (2 * kSlowPace - 1)) /
           real(threads);
  }

  const Workload& load_;
  const Machine& host_;
};

// Returns the next count of parts whose largest part is smaller. No count between them is quicker.
int next_count(Index total, int count) {
  const Index largest = ceil_div(total, count);
  return largest == 1
             ? kMaxThreads + 1
             : static_cast<int>(std::min<Index>(ceil_div(total, largest - 1), kMaxThreads + 1));
}

Index most_lanes(const Workload& load) { return load.is_bidirectional ? 2 : load.stages; }

Division fitted(Division division, const Workload& load) {
  division.shards = load.record ? load.recorded_shards() : std::min(division.shards, load.rows);
  division.lanes = static_cast<int>(std::min<Index>(division.lanes, most_lanes(load)));
  return division;
}

}  // namespace

Workload::Workload(const Plan& plan, Index weight_bytes, const Batch& batch, Index frames,
                   bool record)
    : steps(batch.steps),
      rows(batch.rows),
      frames(frames),
      record(record),
      weight_bytes(weight_bytes),
      stages(std::ssize(plan.pipeline_starts) - 1) {
  const auto panels_of = [&](Index columns) {
    return std::max<Index>(ceil_div(columns * std::max<Index>(weight_bytes, 4), kLineBytes), 1);
  };
  for (const Program& pass : plan.passes) {
    const Index weights = pass.recurrent_weights + pass.hoisted_weights;
    recurrent_weights = std::max(recurrent_weights, pass.recurrent_weights);
    pass_weights = std::max(pass_weights, weights);
    elements = std::max(elements, pass.elements);
    operand_panels = std::max(operand_panels, panels_of(pass.widest_operand));
    total_work += std::max(weights, pass.elements * static_cast<Index>(kPointwise));
    is_bidirectional |= pass.reverse;
    stepping_passes += pass.forward.step.empty() ? 0 : 1;
    if (pass.step_reads_across) {
      step_barriers = std::max<Index>(step_barriers, std::ssize(pass.forward.step));
    }
    const auto& phases = pass.forward.step.empty() ? pass.forward.hoisted : pass.forward.step;
    for (const Phase& phase : phases) width = std::max(width, phase.width);
  }
  panels = panels_of(width);
}

Index Workload::work() const {
  return static_cast<Index>(std::min(real(frames) * real(total_work) * (record ? 2 : 1), 0x1p60));
}

Index Workload::block_rows(bool is_pipeline) const {
  // A time block should stay in cache, but be long enough to amortise reading the hoisted weights
  // and updating the weight gradients, which happen once a block.
  const Index most =
      std::clamp<Index>(pass_weights * weight_bytes / 4096, stepping_passes > 0 ? 96 : 384, 768);
  if (record) {
    is_pipeline = stages > 1 && steps >= 32 && pass_weights * weight_bytes <= kUsualL2 &&
                  work() >= 4 * kWorkPerThread && recorded_shards() == 1;
  }
  if (!is_pipeline || is_bidirectional) return most;
  // Short blocks fill and drain a pipeline sooner. Training uses longer ones, because BPTT updates
  // all the weight gradients once a block.
  return std::min(most, std::max<Index>(frames / (record ? 4 : 8), 6));
}

// Each shard has its own copy of the weight gradients, so there are several only if the weights
// about fit the cache, and each shard has enough frames to repay adding its copy.
Index Workload::recorded_shards() const {
  constexpr Index kGoodRows = 16;
  constexpr Index kGoodFrames = 512;
  constexpr Index kMost = 16;
  const Index bytes = recurrent_weights * weight_bytes;
  Index min_rows = bytes > kUsualL2 * 6 / 10 ? 2 * kMinRows : kMinRows;
  if (bytes > kUsualL2 || pass_weights * weight_bytes > 2 * kUsualL2) min_rows = kGoodRows;
  if (rows < 2 * min_rows || bytes > 2 * kUsualL2 || pass_weights * weight_bytes > 4 * kUsualL2) {
    return 1;
  }
  const Index wanted =
      std::clamp<Index>(std::min(rows / kGoodRows, frames / kGoodFrames), 2, kMost);
  return static_cast<Index>(std::bit_floor<std::size_t>(wanted));
}

Division divide(const Workload& load, const Machine& host, int threads) {
  if (forced) return fitted(*forced, load);
  Division best{.shards = load.record ? load.recorded_shards() : 1};
  if (threads == 1 || load.frames == 0) return best;

  const Estimator estimator(load, host);
  double least = estimator.time(best);
  const auto consider = [&](Division division) {
    division.shards = estimator.count_shards(division);
    if (const double time = estimator.time(division); time < least) {
      least = time;
      best = division;
    }
  };
  const Index most_shards = load.record ? best.shards : load.rows;
  for (int shards = 1; shards <= std::min<Index>(threads, most_shards);
       shards = next_count(most_shards, shards)) {
    for (int lanes = 1; shards * lanes <= threads; lanes = next_count(most_lanes(load), lanes)) {
      const int team = threads / (shards * lanes);
      for (int parts = 1; parts <= team; parts = next_count(load.panels, parts)) {
        for (int groups = team / parts; groups > 0; groups /= 2) {
          consider({1, shards, lanes, groups, parts});
        }
      }
    }
  }
  return best;
}

void force_division(const std::optional<Division>& division) { forced = division; }

bool stays_in_cache(Index bytes, int column_parts) {
  return 2 * bytes < machine().l2_bytes * column_parts;
}

}  // namespace rnnfast
