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

// Returns whether a BoundStep beats the driver on one row, even for many steps.
bool is_tiny(const Plan& plan);

template <class T>
class BoundStep {
 public:
  // The plan must pass `can_bind`. Both arguments must outlive the step.
  BoundStep(const Plan& plan, const Packed<T>& packed);
  BoundStep(const BoundStep&) = delete;
  BoundStep& operator=(const BoundStep&) = delete;
  ~BoundStep() = default;

  // The step holds one row's state. These copy it from and to arrays that are laid out as in
  // `Arrays`, for a batch of `rows`.
  void load_state(std::span<T* const> states, Index rows, Index row);
  void store_state(std::span<T* const> states, Index rows, Index row) const;

  // The thread must be in the kernels' floating-point mode. y may be x.
  void run(const T* x, T* y) {
    const Turn& turn = turns_[turn_];
    for (const Copy& input : turn.inputs) {
      copy(kernel_.copy_to_padded, x + input.port.column, input.width, input.buffer);
    }
    for (const Command<T>& command : turn.commands) command.function(command);
    copy(kernel_.copy_from_padded, turn.output.buffer, turn.output.width, y);
    turn_ = 1 - turn_;
  }

 private:
  class Binder;
  struct Copy {
    T* buffer;
    Index width;
    Port port;
  };
  // Each buffer has two rows, and the steps take turns to write them. So a step reads the state
  // where the one before left it.
  struct Turn {
    std::vector<Copy> inputs;
    std::vector<Copy> states;  // those that the step starts from
    std::vector<Command<T>> commands;
    Copy output{};
  };

  // One sample of audio is not worth a call.
  static void copy(void (*kernel)(const T*, Index, T*), const T* from, Index width, T* to) {
    if (width == 1) {
      *to = *from;
    } else {
      kernel(from, width, to);
    }
  }

  [[nodiscard]] T* in_array(const Copy& state, std::span<T* const> states, Index rows,
                            Index row) const;

  const Plan& plan_;
  const CommandKernels<T>& kernel_ = kernels<T>().commands;
  std::array<Turn, 2> turns_;
  int turn_ = 0;
  // The commands' details are in deques, which never move them.
  std::deque<StripProduct<T>> products_;
  std::deque<std::function<void()>> calls_;
  std::deque<Memory<T>> rows_;
};

}  // namespace rnnfast
