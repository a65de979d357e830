// One version of a stack's weights, and its packed copies.
#pragma once

#include <atomic>

#include "cpu/kernels/kernels.h"
#include "platform/memory.h"

namespace rnnfast {

enum class Sweep : std::uint8_t { kForward, kBackward };

template <class T>
struct Packed {
  const GemmKernels<T>* gemm;  // the one that can read the matrices
  Memory<T> memory;            // the catalogue's vectors, then its matrices
  std::vector<Matrix<const T>> matrices;
};

// The parameters must not change or go away while this object lives. New weights are a new
// object, which is why a packed copy cannot go stale.
template <class T>
class Weights {
 public:
  // One contiguous array for each of the catalogue's parameters.
  Weights(const Catalogue& catalogue, std::vector<const T*> parameters)
      : catalogue_(catalogue), parameters_(std::move(parameters)) {}
  ~Weights();
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;

  // Packs on first use. Any number of threads may call this.
  const Packed<T>& packed(Sweep sweep) const;

 private:
  std::unique_ptr<Packed<T>> pack(Sweep sweep) const;
  void sum_vectors(const std::vector<Index>& starts, T* base) const;

  const Catalogue& catalogue_;
  std::vector<const T*> parameters_;
  mutable std::array<std::atomic<const Packed<T>*>, 2> packed_{};
};

}  // namespace rnnfast
