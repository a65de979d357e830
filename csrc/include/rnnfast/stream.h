// Runs a stack of built-in cells from weights that the caller supplies, a step or a chunk at a
// time. To run a saved file, use rnnfast/model.h.
// It uses the default number of threads, which docs/embedding.md describes.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "rnnfast/export.h"
#include "rnnfast/spec.h"

namespace rnnfast {

// Holds a stack's weights and the state of `batch_size` independent sequences. Only one thread may
// use it at a time. Invalid arguments throw std::invalid_argument.
class RNNFAST_API Stream {
 public:
  // Returns a weight's values in row-major order, given its name in the Python state dict. It is
  // called only during construction, and only for the weights that the Spec needs, so a layer or an
  // option that the Spec leaves out goes unnoticed. Weights are floats in any precision.
  using WeightSource = std::function<std::vector<float>(const std::string& name)>;

  Stream(const Spec& spec, const WeightSource& weights, Index batch_size = 1);
  ~Stream();
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;

  [[nodiscard]] Index output_size() const;

  // Advances every sequence. x is (steps, batch_size, input_size) and y is (steps, batch_size,
  // output_size). They must not overlap, and are used only during the call. On one thread, this
  // allocates only when it is given more steps than ever before.
  void run(std::span<const float> x, std::span<float> y);
  // Resets one sequence to the zero state.
  void reset(Index row);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace rnnfast
