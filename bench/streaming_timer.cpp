// Times a model file's stream from C, for bench/streaming.py.
#include <rnnfast/rnnfast.h>

#include <chrono>
#include <cstdint>

using Index = std::int64_t;

// Makes `groups` groups of `calls` calls, and writes the nanoseconds that each group takes.
extern "C" int time_file(const char* path, Index rows, const float* x, float* y, Index steps,
                         Index groups, Index calls, double* nanoseconds) {
  using Clock = std::chrono::steady_clock;
  rnnfast_model* const model = rnnfast_load(path);
  rnnfast_stream* const stream = rnnfast_stream_new(model, rows, steps);
  const Index inputs = steps * rows * rnnfast_input_size(model);
  const Index outputs = steps * rows * rnnfast_output_size(model);
  int status = 0;
  for (Index group = 0; group < groups; ++group) {
    const Clock::time_point start = Clock::now();
    for (Index call = group * calls; call < (group + 1) * calls; ++call) {
      status |= rnnfast_run(stream, x + call * inputs, y + call * outputs, steps);
    }
    nanoseconds[group] = std::chrono::duration<double, std::nano>(Clock::now() - start).count();
  }
  rnnfast_stream_free(stream);
  rnnfast_model_free(model);
  return status;
}
