// Emulates the cuBLAS functions that the engine loads, following their documentation.
#include "machine.h"

namespace {

using emulator::Machine;

constexpr int kInvalidValue = 7;
constexpr int kExecutionFailed = 13;

struct cublasContext {
  int device;
  cudaStream_t stream;
};

struct Matrix {
  const float* data;
  std::int64_t leading;
  bool transposed;

  float operator()(std::int64_t row, std::int64_t column) const {
    return transposed ? data[column + row * leading] : data[row + column * leading];
  }
};

// With beta = 0, c is not read.
void multiply(int m, int n, int k, float alpha, Matrix a, Matrix b, float beta, float* c,
              std::int64_t ldc) {
  for (int column = 0; column < n; ++column) {
    for (int row = 0; row < m; ++row) {
      float sum = 0;
      for (int index = 0; index < k; ++index) sum += a(row, index) * b(index, column);
      float& out = c[row + column * ldc];
      out = alpha * sum + (beta == 0 ? 0 : beta * out);
    }
  }
}

}  // namespace

EMULATOR_EXPORT const char* cublasGetStatusString(int status) {
  return status == kExecutionFailed ? "an injected fault" : "an invalid request";
}

EMULATOR_EXPORT int cublasCreate_v2(cublasContext** handle) {
  return emulator::call(kExecutionFailed, [&](Machine&) {
    *handle = new cublasContext{emulator::current_device(), nullptr};
    return 0;
  });
}

EMULATOR_EXPORT int cublasSetStream_v2(cublasContext* handle, cudaStream_t stream) {
  return emulator::call(kExecutionFailed, [&](Machine&) {
    handle->stream = stream;
    return 0;
  });
}

EMULATOR_EXPORT int cublasSgemmStridedBatched(cublasContext* handle, int transa, int transb, int m,
                                              int n, int k, const float* alpha, const float* a,
                                              int lda, long long stride_a, const float* b, int ldb,
                                              long long stride_b, const float* beta, float* c,
                                              int ldc, long long stride_c, int count) {
  return emulator::call(kExecutionFailed, [&](Machine& machine) {
    if (handle->device != emulator::current_device() || lda < (transa != 0 ? k : m) ||
        ldb < (transb != 0 ? n : k) || ldc < m || machine.device_of(c) != handle->device) {
      return kInvalidValue;
    }
    ++machine.controls.launches;
    machine.controls.largest_batch = std::max<std::int64_t>(machine.controls.largest_batch, count);
    // The batch runs last to first, because cuBLAS promises no order.
    machine.submit(handle->stream, [=, alpha = *alpha, beta = *beta] {
      for (long long index = count - 1; index >= 0; --index) {
        multiply(m, n, k, alpha, {a + index * stride_a, lda, transa != 0},
                 {b + index * stride_b, ldb, transb != 0}, beta, c + index * stride_c, ldc);
      }
    });
    return 0;
  });
}
