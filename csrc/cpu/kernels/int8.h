// GEMM with int8 operands, each row quantized with its own scale. The int32 accumulation is exact.
#pragma once

#include "cpu/kernels/one_row.h"
#include "cpu/kernels/pack.h"
#include "plan/precision.h"
#include "simd/narrow.h"

namespace rnnfast::RNNFAST_TARGET {

// Returns NaN if any value is NaN, because the comparison is on the bits as integers.
RNNFAST_INLINE float max_abs(const float* values, Index count) {
  const auto larger = [](Vec<float> a, Vec<float> b) {
    const auto x = bits_as<Integers>(a.raw);
    const auto y = bits_as<Integers>(b.raw);
    return floats_of(bits_as<Words>(x > y ? x : y));
  };
  Vec<float> peak = 0;
  for_each_vector<float>(count, [&](auto load, auto /*store*/) {
    peak = larger(peak, floats_of(words_of(load(values)) & 0x7FFFFFFF));
  });
  return reduce(peak, larger);
}

using PackLevels = Words (*)(const std::array<Words, 4>&);

// Writes each row as its scale, an offset, and the levels round(value / scale). The offset cancels
// the kOtherShift that was added to the other operand. Each word takes one value from each quarter
// of the row, which needs no shuffles; the order does not matter in an exact sum.
template <PackLevels kPack, int kOtherShift>
void quantize_rows(Matrix<const float> from, Index rows, Index width, Index first, Index count,
                   Matrix<float> to) {
  constexpr float kLargest = 127;
  // Adding this constant leaves the nearest integer in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  constexpr auto kRounderBits = __builtin_bit_cast(std::uint32_t, kRounder);
  const Index quarter = (count + 3) / 4;
  for (Index row = 0; row < rows; ++row) {
    const float* const values = from.data + row * from.stride;
    float* const out = to.data + row * to.stride;
    const float peak = max_abs(values, width);
    const float scale = peak / kLargest;
    const Vec<float> inverse = scale > 0 ? kLargest / peak : 0;
    Words total{};
    for (Index word = 0; word < quarter; word += Vec<float>::kLanes) {
      std::array<Words, 4> levels;
      unroll<4>([&](auto part) __attribute__((always_inline)) {
        const Index end = (part + 1) * quarter < count ? (part + 1) * quarter : count;
        const Vec<float> x = load_padded(values + first, part * quarter + word, end);
        total += levels[part] = words_of(x * inverse + kRounder) - kRounderBits;
      });
      floats_of(kPack(levels)).store(out + kInt8Header + word);
    }
    out[0] = scale;
    if constexpr (kOtherShift != 0) {
      out[1] = reduce(floats_of(-total * kOtherShift),
                      [](auto a, auto b) { return floats_of(words_of(a) + words_of(b)); });
    } else {
      out[1] = 0;
    }
  }
}

template <Words (*kDot)(Words, Words, Words), int kRows>
struct Int8Quads {
  using Word = float;
  using Sum = Words;
  static constexpr Index kHeader = kInt8Header;
  static constexpr int kMaxRows = kRows;

  RNNFAST_INLINE static Sum start(const float* left) { return broadcast_word(left + 1); }
  RNNFAST_INLINE static Sum add(Sum sum, const float* left, Vec<float> right) {
    return kDot(sum, broadcast_word(left), words_of(right));
  }
  RNNFAST_INLINE static Vec<float> finish(Sum sum, const float* left, const float* right) {
    const Vec<float> total = __builtin_convertvector(bits_as<Integers>(sum), Vec<float>::Raw);
    return total * Vec<float>::load(right) * left[0];
  }
};

template <Words (*kDot)(Words, Words, Words), PackLevels kPackLeft, PackLevels kPackRight,
          int kShift, int kRows>
constexpr GemmKernels<float> kInt8With{.multiply = gemm<Int8Quads<kDot, kRows>>,
                                       .multiply_strips = kStripProducts<Int8Quads<kDot, kRows>>,
                                       .per_word = 4,
                                       .header = kInt8Header,
                                       .narrow_left = quantize_rows<kPackLeft, kShift>,
                                       .narrow_right = quantize_rows<kPackRight, 0>};

// Without a native dot product, widening the bytes takes extra registers, so tiles have fewer rows.
constexpr GemmKernels<float> kWidenedInt8 = kInt8With < int8_dot, pack_left, pack_right, 0,
                             kVectorBytes == 16 ? kRegisters / 8 : 4 > ;
#ifdef RNNFAST_NATIVE_INT8
constexpr GemmKernels<float> kNativeInt8 =
    kInt8With<native_int8_dot, pack_bytes<0>, pack_bytes<kNativeInt8Shift>, kNativeInt8Shift,
              kMaxTileRows>;
#else
constexpr GemmKernels<float> kNativeInt8 = kWidenedInt8;
#endif

}  // namespace rnnfast::RNNFAST_TARGET
