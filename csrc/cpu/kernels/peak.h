// Measures the processor's peak arithmetic rate, against which benchmarks are compared.
#pragma once

namespace rnnfast {

// Returns the float32 FLOP/s of multiply-adds on registers, on all threads. It takes about 20 ms.
double multiply_add_peak();

}  // namespace rnnfast
