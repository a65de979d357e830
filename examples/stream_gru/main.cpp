// Usage: stream_gru MODEL < frames
// Steps a GRU that rnnfast.save wrote: reads a frame of numbers, and prints a line of outputs.
#include <rnnfast/stream.h>

#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

namespace {

using nlohmann::json;

// A safetensors file is the length of a JSON header, the header, and the tensors' bytes.
class ModelFile {
 public:
  explicit ModelFile(const char* path)
      : size_(std::filesystem::file_size(path)), file_(path, std::ios::binary) {
    const std::uint64_t length = read<std::uint64_t>(0, 8)[0];
    header_ = json::parse(read<char>(8, length));
    start_ = 8 + length;
  }

  [[nodiscard]] json description() const {
    return json::parse(header_.at("__metadata__").at("rnnfast").get<std::string>());
  }

  std::vector<float> tensor(const std::string& name) {
    const json& entry = header_.at(name);
    if (entry.at("dtype") != "F32") throw std::runtime_error(name + " is not float32");
    const auto [begin, end] = entry.at("data_offsets").get<std::array<std::uint64_t, 2>>();
    return read<float>(start_ + begin, end - begin);
  }

 private:
  template <class T>
  std::vector<T> read(std::uint64_t offset, std::uint64_t bytes) {
    if (offset > size_ || bytes > size_ - offset) throw std::runtime_error("the file is cut short");
    std::vector<T> values(bytes / sizeof(T));
    file_.exceptions(std::ios::failbit);
    file_.seekg(static_cast<std::streamoff>(offset));
    file_.read(reinterpret_cast<char*>(values.data()),
               static_cast<std::streamsize>(values.size() * sizeof(T)));
    return values;
  }

  std::uint64_t size_;
  std::ifstream file_;
  json header_;
  std::uint64_t start_ = 0;
};

rnnfast::Spec gru_spec(const json& description) {
  if (description.at("kind") != "GRU") throw std::runtime_error("the model is not a GRU");
  const json& config = description.at("config");
  const json& widths = config.at("hidden_size");
  rnnfast::Spec spec;
  spec.cell = "GRU";
  spec.input_size = config.at("input_size");
  for (std::size_t layer = 0; layer < config.at("num_layers").get<std::uint16_t>(); ++layer) {
    spec.hidden_sizes.push_back(widths.is_array() ? widths.at(layer) : widths);
  }
  spec.state_per_layer = true;
  spec.bias = config.at("bias");
  spec.bidirectional = config.at("bidirectional");
  spec.layer_norm = config.at("layer_norm");
  spec.skip = config.at("skip").is_null() ? "" : config.at("skip").get<std::string>();
  spec.skip_coupled = config.at("skip_coupled");
  if (const json name = config.value("precision", json()); !name.is_null()) spec.precision = name;
  spec.zoneout[0] = config.at("zoneout");
  spec.reset_after = config.at("reset_after");
  return spec;
}

bool read_frame(std::vector<float>& frame) {
  if ((std::cin >> std::ws).eof()) return false;
  for (float& value : frame) {
    if (!(std::cin >> value)) throw std::runtime_error("a frame is cut short, or is not numbers");
  }
  return true;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) throw std::runtime_error("usage: stream_gru MODEL < frames");
  ModelFile file(arguments[1]);
  const rnnfast::Spec spec = gru_spec(file.description());
  rnnfast::Stream stream(spec, [&](const std::string& name) { return file.tensor(name); });

  std::vector<float> x(spec.input_size);
  std::vector<float> y(stream.output_size());
  while (read_frame(x)) {
    stream.run(x, y);
    for (const float value : y) std::cout << std::setprecision(9) << value << ' ';
    std::cout << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << "stream_gru: " << error.what() << '\n';
  return 2;
}
