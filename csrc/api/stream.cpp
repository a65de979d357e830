#include "rnnfast/stream.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <stdexcept>

#include "base/checks.h"
#include "cells/registry.h"
#include "cpu/rnn/driver.h"

namespace rnnfast {
struct Stream::Impl {
  Plan plan;
  Index rows = 0;
  std::vector<std::vector<float>> parameters;
  std::optional<Weights<float>> weights;
  std::vector<Memory<float>> states;
  std::vector<float*> state_data;
  Workspace<float> workspace;
};

Stream::Stream(const Spec& spec, const WeightSource& weights, Index batch_size)
    : impl_(std::make_unique<Impl>()) {
  require(!spec.bidirectional,
          "a bidirectional layer needs the whole sequence, so it cannot stream");
  require(batch_size > 0 && batch_size <= INT32_MAX, "batch_size must be from 1 to 2**31 - 1");
  Impl& impl = *impl_;
  impl.plan = plan_stack(built_in_cell(spec.cell), spec, {}, kPanel<float>);
  impl.rows = batch_size;

  const Catalogue& catalogue = impl.plan.catalogue;
  const std::vector<Index> starts = parameter_starts(catalogue);
  std::vector<const float*> data;
  for (const Parameter& parameter : catalogue.parameters) {
    const Index size = starts[data.size() + 1] - starts[data.size()];
    const std::vector<float>& values = impl.parameters.emplace_back(weights(parameter.name));
    if (std::ssize(values) != size) {
      throw std::invalid_argument(parameter.name + " has " + std::to_string(values.size()) +
                                  " values, but must have " + std::to_string(size));
    }
    data.push_back(values.data());
  }
  impl.weights.emplace(catalogue, std::move(data));

  for (const auto& [slots, width] : impl.plan.states) {
    impl.states.push_back(allocate<float>(slots * batch_size, width));
    impl.state_data.push_back(impl.states.back().get());
  }
  for (Index row = 0; row < batch_size; ++row) reset(row);
}

Stream::~Stream() = default;
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;

Index Stream::output_size() const { return impl_->plan.widths[kOutputArray]; }

void Stream::run(std::span<const float> x, std::span<float> y) {
  Impl& impl = *impl_;
  const Index inputs = impl.plan.widths[kInputArray];
  const Index steps = std::ssize(x) / (impl.rows * inputs);
  require(std::ssize(x) == steps * impl.rows * inputs, "x must hold whole steps");
  require(std::ssize(y) == steps * impl.rows * output_size(), "y must hold as many steps as x");
  const Sequence<float> input{const_cast<float*>(x.data()), impl.rows * inputs, inputs};
  const Sequence<float> output{y.data(), impl.rows * output_size(), output_size()};
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the constructor fills it
  forward<float>(impl.plan, *impl.weights, {.steps = steps, .rows = impl.rows},
                 {{input, output}, impl.state_data}, impl.workspace, nullptr);
}

void Stream::reset(Index row) {
  const Impl& impl = *impl_;
  require(row >= 0 && row < impl.rows, "row must be from 0 to batch_size - 1");
  for (std::size_t array = 0; array < impl.states.size(); ++array) {
    const auto [slots, width] = impl.plan.states[array];
    for (Index slot = 0; slot < slots; ++slot) {
      std::fill_n(impl.state_data[array] + (slot * impl.rows + row) * width, width, 0.0F);
    }
  }
}

}  // namespace rnnfast
