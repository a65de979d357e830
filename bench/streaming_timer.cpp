// Times streams from C++, for bench/streaming.py. With RELEASE defined, it is built against the
// first release, whose Stream runs only an LSTM, so the dense layer is computed here.
#include <chrono>
#include <cstdint>

namespace {

using Index = std::int64_t;

// Calls step(call) for each call, and writes the nanoseconds that each group of them takes.
template <class Step>
void time_groups(Index groups, Index calls, double* nanoseconds, const Step& step) {
  using Clock = std::chrono::steady_clock;
  for (Index group = 0; group < groups; ++group) {
    const Clock::time_point start = Clock::now();
    for (Index call = group * calls; call < (group + 1) * calls; ++call) step(call);
    nanoseconds[group] = std::chrono::duration<double, std::nano>(Clock::now() - start).count();
  }
}

}  // namespace

#ifdef RELEASE
#include <rnnfast/stream.h>

#include <numeric>

// `weights` has weight_ih, weight_hh, bias_ih, bias_hh, and then the dense layer's weight and bias.
extern "C" int time_release(const float* weights, const float* x, float* y, Index steps,
                            Index groups, Index calls, double* nanoseconds) {
  constexpr Index kWidth = 20;
  const rnnfast::Spec spec{.cell = "LSTM", .input_size = 1, .hidden_sizes = {kWidth}};
  const auto next_weight = [&](const std::string& name) {
    const float* const first = weights;
    weights += name == "weight_hh_l0" ? 4 * kWidth * kWidth : 4 * kWidth;
    return std::vector<float>(first, weights);
  };
  rnnfast::Stream stream(spec, next_weight);
  std::vector<float> h(steps * kWidth);
  time_groups(groups, calls, nanoseconds, [&](Index call) {
    stream.run({x + call * steps, static_cast<std::size_t>(steps)}, h);
    for (Index step = 0; step < steps; ++step) {
      y[call * steps + step] =
          std::transform_reduce(weights, weights + kWidth, &h[step * kWidth], weights[kWidth]);
    }
  });
  return 0;
}
#else
#include <rnnfast/rnnfast.h>

extern "C" int time_file(const char* path, Index rows, const float* x, float* y, Index steps,
                         Index groups, Index calls, double* nanoseconds) {
  rnnfast_model* const model = rnnfast_load(path);
  rnnfast_stream* const stream = rnnfast_stream_new(model, rows, steps);
  const Index inputs = steps * rows * rnnfast_input_size(model);
  const Index outputs = steps * rows * rnnfast_output_size(model);
  int status = 0;
  time_groups(groups, calls, nanoseconds, [&](Index call) {
    status |= rnnfast_run(stream, x + call * inputs, y + call * outputs, steps);
  });
  rnnfast_stream_free(stream);
  rnnfast_model_free(model);
  return status;
}
#endif
