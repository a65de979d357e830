// Plans a whole stack. Each direction of each layer is compiled to its own program, called a pass.
// A skip connection is a separate pass.
#pragma once

#include "graph/cell.h"
#include "plan/gradient_layout.h"

namespace rnnfast {

// These number the sequence arrays that a Port can name. The caller provides the first three, and
// the driver allocates the rest to connect the passes.
constexpr int kInputArray = 0;
constexpr int kOutputArray = 1;
constexpr int kCellsArray = 2;
constexpr int kFirstInnerArray = 3;
constexpr int kSequenceArrays = 8;

// A state array is (slots, batch, width).
struct StateShape {
  Index slots = 0;
  Index width = 0;
};

struct Plan {
  Catalogue catalogue;  // the same in every mode
  std::vector<Program> passes;
  // This holds the first pass of each pipeline stage, and then the number of passes. A pipeline
  // stage runs all its passes on one time block before it starts the next. It is a layer with its
  // skip; in a bidirectional stack it is a single pass, because a reversed pass must finish before
  // its output is read.
  std::vector<Index> pipeline_starts{0};
  std::array<Index, kSequenceArrays> widths{};  // 0 for an array that is not used
  std::vector<StateShape> states;
  Wanted wanted;
  GradientLayout gradients;  // empty unless the plan records
};

// `lanes` is the number of elements in a cache line. Throws std::invalid_argument for a spec that
// cannot be built.
Plan plan_stack(const DeclareStep& step, const Spec& spec, Mode mode, Index lanes,
                const Wanted& wanted = {});

// Returns a plan with its catalogue, widths and states, but no passes. Unlike `plan_stack`, this is
// quick at any width, so the sizes that a file claims can be checked against its tensors first.
Plan outline_stack(const DeclareStep& step, const Spec& spec, Index lanes);

// Returns the graph of each pass, as its cell declares it. Their slices are those of the outline's
// catalogue.
std::vector<Graph> declare_stack(const DeclareStep& step, const Spec& spec, Mode mode, Index lanes);

}  // namespace rnnfast
