// The C interface of rnnfast/rnnfast.h as C++ classes, which own their handles, check the sizes of
// arrays and throw std::runtime_error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "rnnfast/rnnfast.h"

namespace rnnfast {

// A saved layer. Copies share it, and any number of threads may use it at once.
class Model {
 public:
  explicit Model(const std::string& path) : Model(rnnfast_load(path.c_str())) {}
  explicit Model(std::span<const std::byte> file)
      : Model(rnnfast_load_memory(file.data(), file.size())) {}

  [[nodiscard]] std::int64_t input_size() const { return rnnfast_input_size(get()); }
  [[nodiscard]] std::int64_t output_size() const { return rnnfast_output_size(get()); }
  [[nodiscard]] std::int64_t state_size() const { return rnnfast_state_size(get()); }
  [[nodiscard]] const rnnfast_model* get() const { return model_.get(); }

 private:
  explicit Model(rnnfast_model* model) : model_(model, rnnfast_model_free) {
    if (model == nullptr) throw std::runtime_error(rnnfast_error());
  }

  std::shared_ptr<rnnfast_model> model_;
};

// Independent sequences that a model advances. The methods are those of the C interface, and take
// the number of steps from the size of x.
class ModelStream {
 public:
  ModelStream(const Model& model, std::int64_t batch_size, std::int64_t max_steps)
      : stream_(rnnfast_stream_new(model.get(), batch_size, max_steps), rnnfast_stream_free),
        batch_size_(batch_size) {
    if (!stream_) throw std::runtime_error(rnnfast_error());
    input_size_ = model.input_size();
    output_size_ = model.output_size();
    state_size_ = model.state_size();
  }

  void set_threads(int threads) { check(rnnfast_set_threads(stream_.get(), threads)); }

  void run(std::span<const float> x, std::span<float> y) {
    check(rnnfast_run(stream_.get(), x.data(), y.data(), steps(batch_size_, x, y)));
  }
  void run(std::span<const std::int64_t> rows, std::span<const float> x, std::span<float> y) {
    check(rnnfast_run_rows(stream_.get(), rows.data(), std::ssize(rows), x.data(), y.data(),
                           steps(std::ssize(rows), x, y)));
  }

  void get_state(std::int64_t row, std::span<float> state) {
    check(rnnfast_get_state(stream_.get(), row, checked_state(state)));
  }
  void set_state(std::int64_t row, std::span<const float> state) {
    check(rnnfast_set_state(stream_.get(), row, checked_state(state)));
  }
  void reset(std::int64_t row) { check(rnnfast_reset(stream_.get(), row)); }

 private:
  static void check(int status) {
    if (status != 0) throw std::runtime_error(rnnfast_error());
  }

  [[nodiscard]] std::int64_t steps(std::int64_t rows, std::span<const float> x,
                                   std::span<float> y) const {
    const std::int64_t count = rows == 0 ? 0 : std::ssize(x) / (rows * input_size_);
    if (std::ssize(x) != count * rows * input_size_ ||
        std::ssize(y) != count * rows * output_size_) {
      throw std::runtime_error("x has " + std::to_string(x.size()) + " floats and y " +
                               std::to_string(y.size()) + ", but each step takes " +
                               std::to_string(rows * input_size_) + " and gives " +
                               std::to_string(rows * output_size_));
    }
    return count;
  }

  template <class Float>
  Float* checked_state(std::span<Float> state) const {
    if (std::ssize(state) != state_size_) throw std::runtime_error("state must hold state_size()");
    return state.data();
  }

  std::unique_ptr<rnnfast_stream, void (*)(rnnfast_stream*)> stream_;
  std::int64_t batch_size_;
  std::int64_t input_size_ = 0;
  std::int64_t output_size_ = 0;
  std::int64_t state_size_ = 0;
};

}  // namespace rnnfast
