// Accumulates the parameters' gradients for one shard, in the places that the plan gives them.
#pragma once

#include "cpu/kernels/kernels.h"
#include "platform/memory.h"

namespace rnnfast {

template <class T>
class Gradients {
 public:
  // The layout must outlive this object. A shard without steps writes nothing, so with `is_idle`
  // every gradient starts at zero.
  Gradients(const GradientLayout& layout, Use use, bool is_idle);

  // A matrix's gradient holds nothing until it is first written. A vector's starts at zero.
  [[nodiscard]] Matrix<T> of_matrix(int matrix) const;
  [[nodiscard]] T* of_vector(int vector) const {
    return staging_.get() + layout_.vector_starts[vector];
  }

  // Returns the sum of the shards' gradients, added in order, with the parameters concatenated.
  static Memory<T> sum(std::vector<Gradients>& shards);

 private:
  void add_staged(const GradientLayout::StagedSlice& staged);

  const GradientLayout& layout_;
  Memory<T> parameters_;
  Memory<T> staging_;
};

}  // namespace rnnfast
