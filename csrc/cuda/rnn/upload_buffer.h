// A host buffer of plain structs, concatenated so that they can be uploaded to the GPU together.
#pragma once

#include <span>
#include <vector>

#include "base/index.h"

namespace rnnfast::gpu {

class UploadBuffer {
 public:
  // Appends the values, and returns their offset in bytes. Every offset is a multiple of 16.
  template <class T>
  Index append(const std::vector<T>& values) {
    const Index offset = size();
    const auto bytes = std::as_bytes(std::span(values));
    bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
    bytes_.resize(round_up(size(), 16));
    return offset;
  }

  [[nodiscard]] Index size() const { return std::ssize(bytes_); }
  [[nodiscard]] const std::vector<std::byte>& bytes() const { return bytes_; }

 private:
  std::vector<std::byte> bytes_;
};

}  // namespace rnnfast::gpu
