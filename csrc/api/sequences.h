// The state of a batch of independent sequences, and the memory in which they advance. It serves
// both the C interface and rnnfast::Stream.
#pragma once

#include "api/packed_model.h"
#include "cpu/rnn/bound_step.h"
#include "cpu/rnn/driver.h"
#include "platform/processor.h"

namespace rnnfast {

// Callers pass floats whatever T is. Invalid arguments throw std::invalid_argument, and change
// nothing.
template <class T>
class Sequences {
 public:
  // `threads` is as in a Batch.
  Sequences(std::shared_ptr<const PackedModel<T>> model, Index rows, Index max_steps, int threads);

  [[nodiscard]] const PackedModel<T>& model() const { return *model_; }
  [[nodiscard]] Index rows() const { return rows_; }
  void set_threads(int threads);

  // Advances `count` sequences: the `chosen` ones, or all of them if that is null. On one thread
  // and within the most steps so far, this makes no allocation, lock or system call.
  void run(const Index* chosen, Index count, const float* x, float* y, Index steps) {
    // A sample at a time through a tiny model, the general checks would take a tenth of the time.
    if constexpr (std::is_same_v<T, float>) {
      if (bound_row_ == 0 && chosen == nullptr && count == 1 && steps == 1 && is_tiny_ &&
          x != nullptr && y != nullptr) {
        const FloatMode mode(FloatMode::kKernels);
        bound_->run(x, y);
        return;
      }
    }
    check_and_run(chosen, count, x, y, steps);
  }

  // A row's state is laid out as PackedModel::start.
  void get_state(Index row, float* state);
  void set_state(Index row, const float* state);
  void reset(Index row);

  bool refuses_overlap = true;

 private:
  // The arrays of a state, as `Arrays` takes them.
  struct States {
    States(const Plan& plan, Index rows);
    std::vector<std::vector<T>> arrays;
    std::vector<T*> data;
  };

  void check_and_run(const Index* chosen, Index count, const float* x, float* y, Index steps);
  void reserve(Index steps, int threads);
  void check_chosen(std::span<const Index> chosen);
  void check_arrays(const float* x, const float* y, std::uintptr_t rows) const;
  void advance(const Index* chosen, const Batch& batch, const T* x, T* y);
  void drive(const Index* chosen, const Batch& batch, const T* x, T* y);
  void release_bound_row();
  // Calls body(a slot of the row's state, its offset in the whole row, its width) for each slot.
  template <class Body>
  void for_each_slot(Index row, const Body& body);

  std::shared_ptr<const PackedModel<T>> model_;
  Index rows_;
  Index max_steps_ = 0;
  int threads_ = 1;
  bool is_bidirectional_;
  bool is_tiny_;
  States states_;
  States chosen_states_;
  std::vector<bool> is_chosen_;
  Workspace<T> workspace_;
  std::vector<T> converted_;             // x and then y, unless T is float
  std::unique_ptr<BoundStep<T>> bound_;  // null unless the plan can be bound
  Index bound_row_ = -1;  // the row whose state is in `bound_`, and is stale in `states_`
};

}  // namespace rnnfast
