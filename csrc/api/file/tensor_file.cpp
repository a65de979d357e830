#include "api/file/tensor_file.h"

#include <algorithm>
#include <array>
#include <bit>

namespace rnnfast {
namespace {

static_assert(std::endian::native == std::endian::little);
constexpr Index kFormatVersion = 2;
constexpr Index kMaxJsonBytes = 100'000'000;  // as safetensors prescribes for its table
constexpr std::size_t kMaxAxes = 32;

constexpr auto kCrcTable = [] {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit)
      table[byte] = table[byte] >> 1 ^ (table[byte] & 1) * 0xEDB88320;
  }
  return table;
}();

std::uint32_t crc32(std::string_view bytes, std::uint32_t earlier = 0) {
  std::uint32_t crc = ~earlier;
  for (const char byte : bytes) crc = kCrcTable[static_cast<std::uint8_t>(crc ^ byte)] ^ crc >> 8;
  return ~crc;
}

void require_checksum(const std::string& what, Index found, Index stored) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
  // A fuzzer could never get its changes past a checksum.
  stored = found;
#endif
  require(found == stored, what + " does not match its checksum");
}

// Returns text such as "F32[3, 4]".
std::string describe(const std::string& dtype, const std::vector<Index>& shape) {
  std::string extents;
  for (const Index extent : shape)
    extents += (extents.empty() ? "" : ", ") + std::to_string(extent);
  return dtype + "[" + extents + "]";
}

}  // namespace

TensorFile::TensorFile(Read read, Index size) : read_(std::move(read)) {
  constexpr Index kPrefix = sizeof(Index);
  Index length = -1;
  if (size >= kPrefix) read_(0, kPrefix, reinterpret_cast<char*>(&length));
  if (length < 0 || length > std::min(size - kPrefix, kMaxJsonBytes)) {
    throw UnsuitableFile("is cut short, or is not a safetensors file: write it with rnnfast.save");
  }
  std::string bytes(length, '\0');
  read_(kPrefix, length, bytes.data());
  const Json table = Json::parse(bytes);
  require(table.is_object(), "its table is not an object");
  read_entries(table, {kPrefix + length, size});
  if (!has(table, "__metadata__") || !has(table["__metadata__"], "rnnfast")) {
    throw UnsuitableFile("holds only weights: build the layer in Python, and use rnnfast.save");
  }
  read_header(table["__metadata__"]);
}

void TensorFile::read_entries(const Json& table, Range data) {
  std::vector<Range> spans;
  for (const auto& [name, fields] : table.items()) {
    if (name == "__metadata__") continue;
    const std::vector<Index> offsets = integers(fields.at("data_offsets"));
    require(offsets.size() == 2 && offsets[0] >= 0 && offsets[0] <= offsets[1],
            "a tensor's offsets are invalid");
    spans.push_back(Range{offsets[0], offsets[1]}.shifted(data.begin));
    entries_[name] = {text(fields.at("dtype")), integers(fields.at("shape")), spans.back()};
    require(entries_[name].shape.size() <= kMaxAxes, "a tensor has too many axes");
  }
  std::ranges::sort(spans);
  Index end = data.begin;
  for (const Range span : spans) end = span.begin == end ? span.end : -1;
  require(end == data.end, "its size is not that of its tensors, so it may be cut short");
}

void TensorFile::read_header(const Json& metadata) {
  header_ = Json::parse(text(metadata["rnnfast"]));
  if (const Index version = integer(header_.at("version")); version > kFormatVersion) {
    throw UnsuitableFile("has format version " + std::to_string(version) +
                         ", but this library reads up to " + std::to_string(kFormatVersion) +
                         ": upgrade rnnfast");
  }
  has_checksums_ = has(metadata, "crc32");
  if (has_checksums_) {
    const Json checksums = Json::parse(text(metadata["crc32"]));
    require_checksum("its header", crc32(text(metadata["rnnfast"])),
                     integer(checksums.at("header")));
    for (auto& [name, entry] : entries_) entry.checksum = integer(checksums.at("tensors").at(name));
  }
  if (const auto found = entries_.find("rnnfast.header"); found != entries_.end()) {
    const Index size = found->second.bytes.size();
    require(size <= kMaxJsonBytes, "its header is too large");
    header_ = Json::parse(read<char>(found->first, "U8", {size}));
  }
}

template <class T>
std::vector<T> TensorFile::read(const std::string& name, const char* dtype,
                                const std::vector<Index>& shape) {
  require(contains(name), "it lacks the tensor " + name);
  Entry& entry = entries_[name];
  const std::string label = describe(entry.dtype, entry.shape);
  require(label == describe(dtype, shape),
          name + " is " + label + ", but must be " + describe(dtype, shape));
  Index bytes = sizeof(T);
  for (const Index extent : shape) {
    require(extent > 0 && !__builtin_mul_overflow(bytes, extent, &bytes), name + " is invalid");
  }
  require(bytes == entry.bytes.size(), name + " has a shape that does not match its size");

  std::vector<T> values(bytes / sizeof(T));
  char* const data = reinterpret_cast<char*>(values.data());
  read_(entry.bytes.begin, bytes, data);
  if (has_checksums_) {
    require_checksum(name, crc32({data, data + bytes}, crc32(label)), entry.checksum);
  }
  entry.is_read = true;
  return values;
}

template <class T>
std::vector<T> TensorFile::weights(const std::string& name, const std::vector<Index>& shape) {
  const char* const dtype = std::is_same_v<T, float> ? "F32" : "F64";
  if (shape.size() != 2 || !contains(name + ".scales")) return read<T>(name, dtype, shape);
  const auto levels = read<std::int8_t>(name, "I8", shape);
  const auto scales = read<T>(name + ".scales", dtype, {shape[0]});
  std::vector<T> values(levels.begin(), levels.end());
  for (Index row = 0; row < shape[0]; ++row) {
    for (Index column = 0; column < shape[1]; ++column)
      values[row * shape[1] + column] *= scales[row];
  }
  return values;
}

void TensorFile::require_all_read() const {
  for (const auto& [name, entry] : entries_) {
    require(entry.is_read, "its header leaves the tensor " + name + " unused");
  }
}

template std::vector<float> TensorFile::weights(const std::string&, const std::vector<Index>&);
template std::vector<double> TensorFile::weights(const std::string&, const std::vector<Index>&);

}  // namespace rnnfast
