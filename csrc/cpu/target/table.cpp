// Compiled once for each target, with its instruction set and RNNFAST_TARGET.
#include "cpu/target/bfloat16.h"
#include "cpu/target/distance.h"
#include "cpu/target/int8.h"
#include "cpu/target/multiply.h"
#include "cpu/target/norm.h"
#include "cpu/target/pack.h"
#include "cpu/target/rows.h"
#include "cpu/target/stage.h"
#include "cpu/target/training.h"

namespace rnnfast::RNNFAST_TARGET {

template <class T>
constexpr Kernels<T> kTable{
    .full = {multiply<Full<T>>},
    .spin_multiply_adds = spin_multiply_adds<T>,
    .pack = pack<T>,
    .pack_transposed = pack_transposed<T>,
    .stage_forward = StageTables<T, AllMaths>::kForward.data(),
    .stage_backward = StageTables<T, AllMaths>::kBackward.data(),
    .norm_forward = norm_forward<T>,
    .norm_backward = norm_backward<T>,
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
