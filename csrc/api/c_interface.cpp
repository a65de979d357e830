// Implements rnnfast/rnnfast.h, and turns every exception into an error message.
#include <cstring>
#include <filesystem>
#include <fstream>

#include "api/file/saved_layer.h"
#include "api/sequences.h"
#include "rnnfast/rnnfast.h"

struct rnnfast_model {
  rnnfast::AnyModel packed;
};

struct rnnfast_stream {
  template <class T>
  rnnfast_stream(std::shared_ptr<const rnnfast::PackedModel<T>> model, int64_t rows, int64_t steps)
      : sequences(std::in_place_type<rnnfast::Sequences<T>>, std::move(model), rows, steps, 1) {}

  std::variant<rnnfast::Sequences<float>, rnnfast::Sequences<double>> sequences;
};

namespace rnnfast {
namespace {

// Its size is fixed, so that reporting a lack of memory needs none.
thread_local std::array<char, 1024> last_error{};

void set_error(std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
}

template <class Result, class Body>
Result guarded(Result failure, const Body& body) noexcept {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    set_error("the request does not fit in memory: use fewer steps or rows, or a smaller model");
  } catch (const std::exception& error) {
    set_error(error.what());
  }
  return failure;
}

template <class Body>
int with_stream(rnnfast_stream* stream, const Body& body) noexcept {
  return guarded(-1, [&] {
    require(stream != nullptr, "the stream is null");
    std::visit(body, stream->sequences);
    return 0;
  });
}

template <class Result, class Body>
Result with_model(const rnnfast_model* model, Result failure, const Body& body) noexcept {
  return guarded(failure, [&] {
    require(model != nullptr, "the model is null");
    return std::visit(body, model->packed);
  });
}

rnnfast_model* load(const std::string& name, TensorFile::Read read, Index size) {
  kernels<float>();  // A wrong RNNFAST_ISA must not be reported as damage.
  try {
    TensorFile file(std::move(read), size);
    return new rnnfast_model{load_layer(file)};
  } catch (const UnsuitableFile& error) {
    throw std::runtime_error(name + " " + error.what());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw std::runtime_error(name + " is damaged: " + error.what());
  }
}

rnnfast_model* load_file(const char* name) {
  require(name != nullptr, "the path is null");
  const std::filesystem::path path(reinterpret_cast<const char8_t*>(name));
  std::error_code failure;
  const auto size = static_cast<Index>(std::filesystem::file_size(path, failure));
  require(!failure, std::string("cannot read ") + name + ": " + failure.message());
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), std::string("cannot open ") + name);
  const auto read = [&](Index offset, Index count, char* to) {
    require(file.seekg(offset).read(to, count).good(), "it could not be read to its end");
  };
  return load(name, read, size);
}

}  // namespace
}  // namespace rnnfast

using rnnfast::guarded;
using rnnfast::Index;
using rnnfast::require;
using rnnfast::with_model;
using rnnfast::with_stream;

const char* rnnfast_error() { return rnnfast::last_error.data(); }

rnnfast_model* rnnfast_load(const char* path) {
  return guarded<rnnfast_model*>(nullptr, [&] { return rnnfast::load_file(path); });
}

rnnfast_model* rnnfast_load_memory(const void* bytes, size_t size) {
  return guarded<rnnfast_model*>(nullptr, [&] {
    require(bytes != nullptr || size == 0, "the bytes are null");
    const auto read = [&](Index offset, Index count, char* to) {
      std::memcpy(to, static_cast<const char*>(bytes) + offset, count);
    };
    return rnnfast::load("the model file", read, static_cast<Index>(size));
  });
}

void rnnfast_model_free(rnnfast_model* model) {
  if (model == nullptr) return;
  delete model;
  rnnfast::release_idle_memory();
}

int64_t rnnfast_input_size(const rnnfast_model* model) {
  return with_model<Index>(model, -1, [](const auto& packed) { return packed->input_size(); });
}

int64_t rnnfast_output_size(const rnnfast_model* model) {
  return with_model<Index>(model, -1, [](const auto& packed) { return packed->output_size(); });
}

int64_t rnnfast_state_size(const rnnfast_model* model) {
  return with_model<Index>(model, -1, [](const auto& packed) { return packed->state_size(); });
}

rnnfast_stream* rnnfast_stream_new(const rnnfast_model* model, int64_t batch_size,
                                   int64_t max_steps) {
  return with_model<rnnfast_stream*>(model, nullptr, [&](const auto& packed) {
    return new rnnfast_stream(packed, batch_size, max_steps);
  });
}

void rnnfast_stream_free(rnnfast_stream* stream) {
  if (stream == nullptr) return;
  delete stream;
  rnnfast::release_idle_memory();
}

int rnnfast_set_threads(rnnfast_stream* stream, int threads) {
  return with_stream(stream, [&](auto& sequences) { sequences.set_threads(threads); });
}

int rnnfast_run(rnnfast_stream* stream, const float* x, float* y, int64_t steps) {
  return with_stream(
      stream, [&](auto& sequences) { sequences.run(nullptr, sequences.rows(), x, y, steps); });
}

int rnnfast_run_rows(rnnfast_stream* stream, const int64_t* rows, int64_t count, const float* x,
                     float* y, int64_t steps) {
  return with_stream(stream, [&](auto& sequences) {
    require(rows != nullptr || count == 0, "rows is null");
    sequences.run(rows, count, x, y, steps);
  });
}

int rnnfast_get_state(rnnfast_stream* stream, int64_t row, float* state) {
  return with_stream(stream, [&](auto& sequences) { sequences.get_state(row, state); });
}

int rnnfast_set_state(rnnfast_stream* stream, int64_t row, const float* state) {
  return with_stream(stream, [&](auto& sequences) { sequences.set_state(row, state); });
}

int rnnfast_reset(rnnfast_stream* stream, int64_t row) {
  return with_stream(stream, [&](auto& sequences) { sequences.reset(row); });
}
