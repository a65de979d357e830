// Collects ops into phases, starting a new one where an op reads across the columns of a result.
#pragma once

#include "plan/program.h"

namespace rnnfast {

class PhaseBuilder {
 public:
  void add(Op op);
  // Adds target = addend + the sum of whole operands times their matrices.
  void add_product(const Buffer& target, std::optional<Buffer> addend,
                   const std::vector<std::pair<Buffer, int>>& terms);
  Phases finish() { return std::move(phases_); }

 private:
  Phases phases_;
  std::vector<Buffer> written_;  // in the last phase
};

}  // namespace rnnfast
