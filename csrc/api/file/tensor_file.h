// Reads the container of a model file: safetensors, with rnnfast's header and checksums.
// python/rnnfast/_io/tensor_file.py describes and writes it.
#pragma once

#include <functional>
#include <map>

#include "api/file/json.h"

namespace rnnfast {

// The fault is not damage, and the message says what to do about it.
struct UnsuitableFile : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Damage throws std::invalid_argument, or one of the JSON parser's exceptions.
class TensorFile {
 public:
  // Copies bytes of the file. They always lie within its size.
  using Read = std::function<void(Index offset, Index size, char* to)>;

  TensorFile(Read read, Index size);

  [[nodiscard]] const Json& header() const { return header_; }
  [[nodiscard]] bool contains(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] bool has_checksums() const { return has_checksums_; }

  // Returns a tensor of this shape. A matrix of int8 is multiplied by its rows' scales.
  template <class T>
  std::vector<T> weights(const std::string& name, const std::vector<Index>& shape);

  // Throws if a tensor was never read, which means that the header describes another model.
  void require_all_read() const;

 private:
  struct Entry {
    std::string dtype;
    std::vector<Index> shape;
    Range bytes;
    Index checksum = 0;
    bool is_read = false;
  };

  void read_entries(const Json& table, Range data);
  void read_header(const Json& metadata);
  template <class T>
  std::vector<T> read(const std::string& name, const char* dtype, const std::vector<Index>& shape);

  Read read_;
  std::map<std::string, Entry> entries_;
  bool has_checksums_ = false;
  Json header_;
};

}  // namespace rnnfast
