// Decides where the CPU accumulates the gradient of each matrix and vector.
//
// Each thread writes its own rows of a matrix's gradient, without waiting for the others. That can
// go straight to the parameter's gradient if the parameter's matrices tile it, as a built-in cell's
// do. Vectors, transposed matrices and matrices that overlap go to a staging area instead, and are
// added to their parameters once, at the end of the sweep.
#pragma once

#include "plan/program.h"
#include "plan/wanted.h"

namespace rnnfast {

struct GradientLayout {
  struct Destination {
    bool is_staged = false;
    Index start = 0;  // in the staging area, or in the concatenated parameters
    Index stride = 0;
  };
  // The staging area holds the slice's gradient, row by row, from `start`.
  struct StagedSlice {
    Slice slice;
    Index start;
  };

  std::vector<Index> parameter_starts;  // an unwanted gradient takes no room
  std::vector<Index> vector_starts;     // in the staging area, which they begin
  std::vector<Destination> matrices;    // indexed as in the catalogue
  std::vector<StagedSlice> staged;
  std::vector<Range> cleared;  // the parameters that are not written directly
  Index staging_size = 0;
};

GradientLayout lay_out_gradients(const Catalogue& catalogue, const std::vector<Program>& passes,
                                 const Wanted& wanted, Index lanes);

}  // namespace rnnfast
