// Runs a program's phases on one thread's columns, tile by tile.
#pragma once

#include "cpu/rnn/division.h"
#include "cpu/rnn/row_window.h"
#include "cpu/rnn/weights.h"
#include "platform/threads.h"

namespace rnnfast {

// What the executor needs to generate dropout and reset masks.
struct MaskSource {
  const Batch* batch = nullptr;
  const StepRow* positions = nullptr;  // one for each row of the time block
  bool reverse = false;
};

template <class T>
class Executor {
 public:
  // `team` splits the columns. `narrow` is the thread's own Area::kNarrow.
  Executor(Team& team, const Packed<T>& packed, T* narrow, T* shared_narrow)
      : team_(team), packed_(packed), narrow_(narrow), shared_narrow_(shared_narrow) {}

  // Every thread of the team must call this. It places a barrier between phases, but none before
  // the first or after the last.
  void run(const Phases& phases);

  RowWindow<T> window;
  MaskSource masks;
  ReadAhead ahead;
  bool prefetches = false;  // set when the weights do not stay in cache

 private:
  void find_next_product(const Phases& phases, const Phase* phase, const Op* op);
  [[nodiscard]] Index count_tiles(const Phase& phase) const;
  [[nodiscard]] Range columns(Index width) const;
  [[nodiscard]] Range padded_columns(Index width) const;

  [[nodiscard]] bool pays_to_split_rows(Index width) const;
  [[nodiscard]] RowWindow<T> own_rows() const {
    return window.narrowed_to(even_share(window.rows, team_.rank, team_.size));
  }

  void narrow_operands(const Phase& phase);
  void run(const ProductOp& op);
  void run_in_place(const ProductOp& op, Range range);
  void run(const StageOp& op);
  void run(const GatherOp& op);
  void run(const NormOp& op);
  void run(const MaskOp& op);

  Team& team_;
  const Packed<T>& packed_;
  T* narrow_;
  T* shared_narrow_;
  const Kernels<T>& kernel_ = kernels<T>();
  const GemmKernels<T>& gemm_ = *packed_.gemm;
  const ProductOp* next_product_ = nullptr;
  Index next_column_ = 0;
  Index tile_ = 0;  // numbered across the whole team
  Index tiles_ = 1;
};

}  // namespace rnnfast
