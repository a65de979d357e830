#pragma once

namespace rnnfast {

// Measures, in about 20 ms, the float32 FLOP/s of multiply-adds on registers, on all the threads.
double multiply_add_peak();

}  // namespace rnnfast
