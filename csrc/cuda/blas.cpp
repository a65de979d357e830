#include "cuda/blas.h"

#include <dlfcn.h>

#include <optional>
#include <tuple>

#include "cuda/per_device.h"

namespace rnnfast::gpu {
namespace {

// cuBLAS's interface is declared here, with ints for its enumerations, so that the build needs
// neither its headers nor its library.
using Handle = struct cublasContext*;
struct Functions {
  int (*create)(Handle*);
  int (*set_stream)(Handle, cudaStream_t);
  int (*gemm)(Handle, int transpose_a, int transpose_b, int m, int n, int k, const float* alpha,
              const float* a, int lda, long long a_spacing, const float* b, int ldb,
              long long b_spacing, const float* beta, float* c, int ldc, long long c_spacing,
              int count);
  const char* (*describe)(int status);
};
constexpr int kAllocationFailed = 3;

// The mutex also guards the handles, because a handle has one stream at a time.
std::mutex blas_mutex;
std::optional<Functions> loaded;

void check_blas(const Functions& blas, int status) {
  if (status == kAllocationFailed) check(cudaErrorMemoryAllocation, "");
  if (status != 0) throw std::runtime_error(std::string("cuBLAS failed: ") + blas.describe(status));
}

// The distances, in elements, between the arrays of two consecutive GEMMs in a strided batch.
struct Spacing {
  Index left = 0;
  Index right = 0;
  Index out = 0;

  bool operator==(const Spacing&) const = default;
};

// Returns nothing if the two GEMMs cannot share a strided batch.
std::optional<Spacing> spacing_of(const Gemm& first, const Gemm& second) {
  const auto form = [](const Gemm& p) {
    return std::tuple(p.rows, p.columns, p.depth, p.add, p.out_stride, p.left.stride,
                      p.left.transposed, p.right.stride, p.right.transposed);
  };
  const Spacing spacing{second.left.data - first.left.data, second.right.data - first.right.data,
                        second.out - first.out};
  const bool fits = form(first) == form(second) && spacing.left >= 0 && spacing.right >= 0 &&
                    spacing.out >= first.rows * first.out_stride;
  return fits ? std::optional(spacing) : std::nullopt;
}

void gemm_strided_batched(const Functions& blas, Handle handle, const Gemm& first, Spacing spacing,
                          int count) {
  const float one = 1;
  const float kept = first.add ? 1 : 0;
  const auto narrow = [](Index value) { return static_cast<int>(value); };
  // cuBLAS is column-major, so it computes the transpose: out^T = right^T × left^T.
  check_blas(blas, blas.gemm(handle, first.right.transposed ? 1 : 0, first.left.transposed ? 1 : 0,
                             narrow(first.columns), narrow(first.rows), narrow(first.depth), &one,
                             first.right.data, narrow(first.right.stride), spacing.right,
                             first.left.data, narrow(first.left.stride), spacing.left, &kept,
                             first.out, narrow(first.out_stride), spacing.out, count));
}

}  // namespace

void load_blas(const std::string& path) {
  const std::scoped_lock lock(blas_mutex);
  if (loaded) return;
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the message is the thread's own
  if (library == nullptr) throw std::runtime_error(dlerror());
  const auto find = [&]<class Function>(const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) throw std::runtime_error(path + " has no " + name);
  };
  Functions functions{};
  find("cublasCreate_v2", functions.create);
  find("cublasSetStream_v2", functions.set_stream);
  find("cublasSgemmStridedBatched", functions.gemm);
  find("cublasGetStatusString", functions.describe);
  loaded = functions;
}

void gemm(const Queue& queue, std::span<const Gemm> products) {
  const std::scoped_lock lock(blas_mutex);
  if (!loaded) throw std::runtime_error("cuBLAS has not been loaded");
  const Functions& blas = *loaded;
  static PerDevice<Handle> handles;
  // A new handle defaults to full float32, without TF32.
  Handle handle = handles.get(queue.device, [&] {
    Handle created = nullptr;
    check_blas(blas, blas.create(&created));
    return created;
  });
  check_blas(blas, blas.set_stream(handle, queue.stream));

  while (!products.empty()) {
    const auto spacing = products.size() > 1 ? spacing_of(products[0], products[1]) : std::nullopt;
    int count = 1;
    while (spacing && count < std::ssize(products) &&
           spacing_of(products[count - 1], products[count]) == spacing) {
      ++count;
    }
    gemm_strided_batched(blas, handle, products[0], spacing.value_or(Spacing{}), count);
    products = products.subspan(count);
  }
}

}  // namespace rnnfast::gpu
