#include "rnnfast/stream.h"

#include <stdexcept>

#include "api/sequences.h"
#include "cells/registry.h"

namespace rnnfast {

struct Stream::Impl : Sequences<float> {
  using Sequences::Sequences;
};

Stream::Stream(const Spec& spec, const WeightSource& weights, Index batch_size) {
  require(!spec.bidirectional,
          "a bidirectional layer needs the whole sequence, so it cannot stream");
  require(batch_size > 0 && batch_size <= INT32_MAX, "batch_size must be from 1 to 2**31 - 1");
  Plan plan = plan_stack(built_in_cell(spec.cell), spec, {}, kPanel<float>);

  const std::vector<Index> starts = parameter_starts(plan.catalogue);
  std::deque<std::vector<float>> arrays;
  std::vector<const float*> data;
  for (const Parameter& parameter : plan.catalogue.parameters) {
    const Index size = starts[data.size() + 1] - starts[data.size()];
    const std::vector<float>& values = arrays.emplace_back(weights(parameter.name));
    if (std::ssize(values) != size) {
      throw std::invalid_argument(parameter.name + " has " + std::to_string(values.size()) +
                                  " values, but must have " + std::to_string(size));
    }
    data.push_back(values.data());
  }
  impl_ = std::make_unique<Impl>(
      std::make_shared<PackedModel<float>>(std::move(plan), std::move(data), 0), batch_size, 1, 0);
  // A program for the first release may rely on overlaps that are harmless, as in a single step.
  impl_->refuses_overlap = false;
}

Stream::~Stream() = default;
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;

Index Stream::output_size() const { return impl_->model().output_size(); }

void Stream::run(std::span<const float> x, std::span<float> y) {
  const Index rows = impl_->rows();
  const Index inputs = impl_->model().input_size();
  const Index steps = std::ssize(x) / (rows * inputs);
  require(std::ssize(x) == steps * rows * inputs, "x must hold whole steps");
  require(std::ssize(y) == steps * rows * output_size(), "y must hold as many steps as x");
  impl_->run(nullptr, rows, x.data(), y.data(), steps);
}

void Stream::reset(Index row) { impl_->reset(row); }

}  // namespace rnnfast
