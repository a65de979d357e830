// The C++ interface: runs a trained stack a step or a chunk at a time, in float32.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "rnnfast/spec.h"

namespace rnnfast {

// The state of some independent sequences. One thread at a time may use it. Mistakes throw
// std::invalid_argument.
class Stream {
 public:
  // Gives a weight's values, row after row, by its name in the Python state dict.
  using WeightSource = std::function<std::vector<float>(const std::string& name)>;

  Stream(const Spec& spec, const WeightSource& weights, Index batch_size = 1);
  ~Stream();
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;

  [[nodiscard]] Index output_size() const;

  // x is (steps, batch_size, input_size) and y (steps, batch_size, output_size), apart in memory.
  // It allocates only when it is given more steps than before.
  void run(std::span<const float> x, std::span<float> y);
  // Returns one sequence to the zero state.
  void reset(Index row);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace rnnfast
