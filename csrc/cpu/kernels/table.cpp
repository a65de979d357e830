// Builds one target's table of kernels. This file is compiled once for each target, with that
// target's instruction-set flags and with RNNFAST_TARGET naming its namespace.
#include "cpu/kernels/bfloat16.h"
#include "cpu/kernels/columns.h"
#include "cpu/kernels/distance.h"
#include "cpu/kernels/gemm.h"
#include "cpu/kernels/gemm_in_place.h"
#include "cpu/kernels/int8.h"
#include "cpu/kernels/norm.h"
#include "cpu/kernels/one_row.h"
#include "cpu/kernels/pack.h"
#include "cpu/kernels/rows.h"
#include "cpu/kernels/stage.h"
#include "cpu/kernels/training.h"

namespace rnnfast::RNNFAST_TARGET {

template <class T>
constexpr Kernels<T> kTable{
    .full = {gemm<FullPrecision<T>>, kStripProducts<FullPrecision<T>>},
    .gemm_in_place = gemm_in_place<T>,
    .spin_multiply_adds = spin_multiply_adds<T>,
    .pack = pack<T>,
    .pack_transposed = pack_transposed<T>,
    .run_stage = run_stage<T>,
    .move_columns = move_columns<T>,
    .norm_forward = norm_forward<T>,
    .norm_backward = norm_backward<T>,
    .commands = kCommandTable<T>,
    .gather = gather<T>,
    .scatter = scatter<T>,
    .sum_rows = sum_rows<T>,
    .draw_mask = draw_mask<T>,
    .cross_entropy = cross_entropy<T>,
    .squared_error = squared_error<T>,
    .sum_of_squares = sum_of_squares<T>,
    .sgd = sgd<T>,
    .adam = adam<T>,
    .distance = kDistanceTable<T>,
};

extern const Kernels<float> kSingle = kTable<float>;
extern const Kernels<double> kDouble = kTable<double>;
extern const NarrowKernels kNarrow{kWidenedBfloat16, kWidenedInt8, kNativeBfloat16, kNativeInt8};

}  // namespace rnnfast::RNNFAST_TARGET
