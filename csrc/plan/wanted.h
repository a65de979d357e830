// Leaves the gradients that nobody wants out of BPTT.
#pragma once

#include <set>
#include <tuple>

#include "plan/dataflow.h"

namespace rnnfast {

// The gradients that the caller of a recording wants. By default that is all of them.
struct Wanted {
  bool input = true;
  bool state = true;
  std::vector<bool> parameters;  // indexed as in the catalogue; empty for all

  [[nodiscard]] bool parameter(std::size_t index) const {
    return parameters.empty() || parameters[index];
  }
  bool operator<(const Wanted& other) const {
    return std::tie(input, state, parameters) <
           std::tie(other.input, other.state, other.parameters);
  }
};

// Follows the wanted gradients up a stack, one pass at a time. With a frozen first layer and an
// input that needs no gradient, that layer has no BPTT, and the second computes none for its input.
class GradientFilter {
 public:
  // The filter keeps references to the catalogue and to `wanted`.
  GradientFilter(const Catalogue& catalogue, const Wanted& wanted, int input_array);

  // Returns whether the stack's next pass needs BPTT.
  bool admit(const Graph& graph);
  // Removes the unwanted results of that pass's BPTT. The nodes that only they read are then dead.
  void prune(Dataflow& flow) const;

 private:
  [[nodiscard]] bool wants_matrix(int matrix) const;
  [[nodiscard]] bool wants_vector(int vector) const;

  const Catalogue& catalogue_;
  const Wanted& wanted_;
  std::set<int> arrays_;  // the sequence arrays through which a wanted gradient flows
};

}  // namespace rnnfast
