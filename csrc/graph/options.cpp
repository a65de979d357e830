#include "graph/options.h"

#include "base/checks.h"

namespace rnnfast {
namespace {

void require_range(const std::string& name, Index value, Index low, Index high) {
  require(low <= value && value <= high, name + " must be from " + std::to_string(low) + " to " +
                                             std::to_string(high) + ", got " +
                                             std::to_string(value));
}

}  // namespace

void validate(const Spec& spec) {
  require_range("input_size", spec.input_size, 1, kMaxWidth);
  for (const Index size : spec.hidden_sizes) require_range("hidden_size", size, 1, kMaxWidth);
  require_range("proj_size", spec.proj_size, 0, kMaxWidth);
  require_range("num_layers", spec.layers(), 1, kMaxDepth);
  require_range("depth", spec.depth, 1, kMaxDepth / spec.layers());
  require_range("order", spec.order, 1, kMaxDepth / spec.layers());
  for (const double rate : {spec.dropout, spec.input_dropout, spec.recurrent_dropout,
                            spec.highway_dropout, spec.zoneout[0], spec.zoneout[1]}) {
    require(rate >= 0 && rate <= 1, "rates must be from 0 to 1, got " + std::to_string(rate));
  }
  require(spec.skip.empty() || spec.skip == "residual" || spec.skip == "highway",
          "unknown skip '" + spec.skip + "'");
}

}  // namespace rnnfast
