// A libFuzzer target, which loads a model file and runs whatever loads. `make fuzz` runs it.
#include <rnnfast/rnnfast.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <vector>

namespace {

void load_and_run(const std::vector<std::uint8_t>& file) {
  constexpr std::int64_t kMaxWidth = 4096;
  constexpr std::int64_t kRows = 2;
  constexpr std::int64_t kSteps = 3;
  rnnfast_model* const model = rnnfast_load_memory(file.data(), file.size());
  if (model == nullptr) return;
  const std::int64_t width =
      std::max({rnnfast_input_size(model), rnnfast_output_size(model), rnnfast_state_size(model)});
  if (width <= kMaxWidth) {
    const std::vector<float> x(kSteps * kRows * rnnfast_input_size(model), 1);
    std::vector<float> y(kSteps * kRows * rnnfast_output_size(model));
    std::vector<float> state(rnnfast_state_size(model));
    const std::int64_t row = 1;
    rnnfast_stream* const stream = rnnfast_stream_new(model, kRows, kSteps);
    rnnfast_run(stream, x.data(), y.data(), kSteps);
    rnnfast_run_rows(stream, &row, 1, x.data(), y.data(), 1);
    rnnfast_get_state(stream, row, state.data());
    rnnfast_stream_free(stream);
  }
  rnnfast_model_free(model);
}

}  // namespace

// An input that starts with a brace is a table, a zero byte and the tensors. Its length is added
// here, so that a change in the length of the table still reaches the parser.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::vector<std::uint8_t> file(data, data + size);
  if (const auto end = std::ranges::find(file, 0); end != file.end() && file[0] == '{') {
    const std::uint64_t length = end - file.begin();
    file.erase(end);
    file.insert(file.begin(), sizeof(length), 0);
    std::memcpy(file.data(), &length, sizeof(length));
  }
  load_and_run(file);
  return 0;
}

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

// Most changes to bytes break the JSON. So half of the time, this replaces one of its numbers.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  std::mt19937_64 random(seed);
  std::string text(data, data + size);
  const char* const digits = "0123456789";
  const std::size_t first = text.find_first_of(digits, random() % (size + 1));
  if (random() % 2 == 0 || first == std::string::npos) return LLVMFuzzerMutate(data, size, most);
  const std::int64_t base = random() % 2 == 0 ? 1 : std::int64_t{1} << random() % 63;
  const auto offset = static_cast<std::int64_t>(random() % 24) - 4;
  text.replace(first, text.find_first_not_of(digits, first) - first, std::to_string(base + offset));
  return text.copy(reinterpret_cast<char*>(data), most);
}
