// Usage: consumer MODEL
// Runs an RNN(1, 1) whose weights are all 0.5, through both C++ interfaces, and prints the outputs.
#include <rnnfast/model.h>
#include <rnnfast/stream.h>

#include <iomanip>
#include <iostream>

int main(int /*count*/, char** arguments) {
  const std::array<float, 2> x{1, -1};
  std::array<float, 2> y{};
  std::cout << std::setprecision(9);

  rnnfast::Stream built({.cell = "RNN", .input_size = 1, .hidden_sizes = {1}},
                        [](const std::string&) { return std::vector{0.5F}; });
  built.run(x, y);
  std::cout << y[0] << ' ' << y[1] << '\n';
  std::array<float, 3> shared{};
  built.run(std::span(shared).last(2), std::span(shared).first(2));  // An overlap is not refused.
  try {
    built.reset(1);
  } catch (const std::invalid_argument& error) {
    std::cout << error.what() << '\n';
  }

  rnnfast::ModelStream loaded(rnnfast::Model(arguments[1]), 1, 2);
  loaded.run(x, y);
  std::cout << y[0] << ' ' << y[1] << '\n';
  try {
    loaded.run(x, std::span(y).first(1));
  } catch (const std::runtime_error& error) {
    std::cout << error.what() << '\n';
  }
}
