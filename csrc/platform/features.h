// Detects the processor's instruction-set extensions at run time.
#pragma once

namespace rnnfast {

#ifdef __x86_64__
bool has_avx2();
bool has_avx512();
bool has_avx512_vnni();
bool has_avx512_bf16();
bool has_avx_vnni();
#endif
// On a Xeon, the bfloat16 dot product has half the multiply-add throughput of float32 FMA.
bool is_bfloat16_fast();
bool has_arm_dot_product();

}  // namespace rnnfast
