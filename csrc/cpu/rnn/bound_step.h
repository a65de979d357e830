// Runs a whole stack for one step of one row, as a list of commands that is made once.
//
// The executor works out tiles and addresses as it goes, which is nothing beside a large product,
// but half of the time of an LSTM of width 16. Here they are bound in advance, and gates that share
// an operand are one product. The results have the executor's bits.
#pragma once

#include <deque>
#include <functional>

#include "cpu/rnn/weights.h"

namespace rnnfast {

// A step of up to this many multiply-adds has all its weights in the L1 cache, and gains little
// from hoisting its products.
constexpr Index kTinyWork = 8192;

// Returns whether the plan is unidirectional inference that a BoundStep can run in little memory.
bool can_bind(const Plan& plan);

template <class T>
class BoundStep {
 public:
  // The plan must pass `can_bind`. Both arguments must outlive the step.
  BoundStep(const Plan& plan, const Packed<T>& packed);
  BoundStep(const BoundStep&) = delete;
  BoundStep& operator=(const BoundStep&) = delete;
  ~BoundStep() = default;

  // Returns whether running each row and step alone beats the driver.
  static bool is_faster(const Plan& plan, const Batch& batch);

  // The step holds one row's state. These copy it from and to arrays that are laid out as in
  // `Arrays`, for a batch of `rows`.
  void load_state(std::span<T* const> states, Index rows, Index row);
  void store_state(std::span<T* const> states, Index rows, Index row) const;

  // The thread must be in the kernels' floating-point mode. y may be x.
  void run(const T* x, T* y) const {
    for (const Copy& input : inputs_) {
      kernel_.copy_to_padded(x + input.port.column, input.width, input.buffer);
    }
    for (const Command<T>& command : commands_) command.function(command);
    kernel_.copy_from_padded(output_.buffer, output_.width, y);
  }

 private:
  class Binder;
  struct Copy {
    T* buffer;
    Index width;
    Port port;
  };

  [[nodiscard]] T* in_array(const Copy& state, std::span<T* const> states, Index rows,
                            Index row) const;

  const Plan& plan_;
  const CommandKernels<T>& kernel_ = kernels<T>().commands;
  std::vector<Copy> inputs_;
  std::vector<Copy> states_;
  Copy output_{};
  std::vector<Command<T>> commands_;
  // The commands' details are in deques, which never move them.
  std::deque<StripProduct<T>> products_;
  std::deque<std::function<void()>> calls_;
  std::deque<Memory<T>> rows_;
};

}  // namespace rnnfast
