// Holds one version of a stack's weights, and packs them for GEMM on first use.
#pragma once

#include <atomic>

#include "cpu/kernels/kernels.h"
#include "platform/memory.h"

namespace rnnfast {

enum class Sweep : std::uint8_t { kForward, kBackward };

template <class T>
struct Packed {
  const GemmKernels<T>* gemm;  // the kernels that the matrices were packed for
  Memory<T> memory;            // the catalogue's vectors, then its matrices
  std::vector<Matrix<const T>> matrices;
  // If this is set, `matrices` point into the parameters themselves, and these are their slices.
  const Slice* in_place = nullptr;

  // Returns the panels of a factor's matrix, from this output column on.
  [[nodiscard]] Matrix<const T> panels(const Factor& factor, Index column) const {
    const auto [data, stride] = matrices[factor.matrix];
    return {data + column / kPanel<T> * stride + gemm->words(factor.first) * kPanel<T>, stride};
  }
};

// Says how the products read the matrices. In place is only for inference in full precision.
enum class Access : std::uint8_t { kPacked, kInPlace };

// The catalogue and the parameters must outlive this object, and must not change. New weights need
// a new object, which is why a packed copy cannot go stale.
template <class T>
class Weights {
 public:
  // `parameters` points to one contiguous array for each of the catalogue's parameters, in its
  // shape.
  Weights(const Catalogue& catalogue, std::vector<const T*> parameters,
          Access access = Access::kPacked)
      : catalogue_(catalogue), parameters_(std::move(parameters)), access_(access) {}
  ~Weights();
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;

  // Returns the weights packed for one sweep; BPTT multiplies by the transposes. This is
  // thread-safe, and the result lives as long as this object. `threads` is as in a Batch.
  const Packed<T>& packed(Sweep sweep, int threads = 0) const;

 private:
  std::unique_ptr<Packed<T>> pack(Sweep sweep, int threads) const;
  std::unique_ptr<Packed<T>> leave_in_place() const;
  void sum_vectors(const std::vector<Index>& starts, T* base) const;

  const Catalogue& catalogue_;
  std::vector<const T*> parameters_;
  Access access_;
  mutable std::array<std::atomic<const Packed<T>*>, 2> packed_{};
};

}  // namespace rnnfast
