// The pointwise operations of a graph. Every device runs the same definitions.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/inline.h"

namespace rnnfast {

constexpr int kMaxOperands = 4;

enum class Opcode : std::uint8_t {
  // A cell may use these. A comparison gives 1 or 0.
  kCopy,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kNegate,
  kMaximum,
  kMinimum,
  kAbs,
  kRelu,
  kLess,
  kLessEqual,
  kEqual,
  kNotEqual,
  kWhere,
  kPower,
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kErf,
  kTanh,
  kSigmoid,
  kSoftplus,
  kStopGradient,
  kCustomGradient,  // (value, x, slope): the value, whose derivative with respect to x is the slope
  kBlend,  // (a, b, share): a * share + b * (1 - share). Only the engine's own graphs have it.
  // Only derivatives use these.
  kMaximumGradient,
  kReluGradient,
  kTanhGradient,
  kSigmoidGradient,
  // plan/fusion.cpp makes these from pairs of the others, which they equal bit for bit.
  kMultiplyAdd,
  kTwoProducts,
  kScaledDifference,
  kScaledTanh,
  kScaledSigmoid,
  kTanhOfSum,
  kSigmoidOfSum,
  kScaledTanhGradient,
  kScaledSigmoidGradient,
  kDifferenceTanhGradient,
  kDifferenceSigmoidGradient,
  kBlendOfTanh,
};

struct OpcodeInfo {
  std::string_view name;
  int operands;
  // BPTT saves the result of a costly operation, and computes that of any other again.
  bool is_costly = false;
};

// This is indexed by Opcode. Saved graphs hold the names, up to custom_gradient.
inline constexpr auto kOpcodes = std::to_array<OpcodeInfo>({
    {"copy", 1},
    {"add", 2},
    {"subtract", 2},
    {"multiply", 2},
    {"divide", 2},
    {"negative", 1},
    {"maximum", 2},
    {"minimum", 2},
    {"absolute", 1},
    {"relu", 1},
    {"less", 2},
    {"less_equal", 2},
    {"equal", 2},
    {"not_equal", 2},
    {"where", 3},
    {"power", 2, true},
    {"sqrt", 1, true},
    {"exp", 1, true},
    {"expm1", 1, true},
    {"log", 1, true},
    {"log1p", 1, true},
    {"sin", 1, true},
    {"cos", 1, true},
    {"erf", 1, true},
    {"tanh", 1, true},
    {"sigmoid", 1, true},
    {"softplus", 1, true},
    {"stop_gradient", 1},
    {"custom_gradient", 3},
    {"blend", 3},
    {"maximum_gradient", 3},
    {"relu_gradient", 2},
    {"tanh_gradient", 2},
    {"sigmoid_gradient", 2},
    {"multiply_add", 3},
    {"two_products", 4},
    {"scaled_difference", 3},
    {"scaled_tanh", 2, true},
    {"scaled_sigmoid", 2, true},
    {"tanh_of_sum", 2, true},
    {"sigmoid_of_sum", 2, true},
    {"scaled_tanh_gradient", 3},
    {"scaled_sigmoid_gradient", 3},
    {"difference_tanh_gradient", 4},
    {"difference_sigmoid_gradient", 4},
    {"blend_of_tanh", 3, true},
});
static_assert(kOpcodes.size() == static_cast<std::size_t>(Opcode::kBlendOfTanh) + 1);

constexpr const OpcodeInfo& info(Opcode opcode) { return kOpcodes[static_cast<int>(opcode)]; }

// V is a SIMD vector or one GPU thread's scalar. It has the arithmetic operators, converts from a
// number, and brings the functions that are called here. if_less(a, b, x, y) is a < b ? x : y.
template <class V>
RNNFAST_INLINE V evaluate(Opcode opcode, V a, V b, V c, V d) {
  switch (opcode) {
    case Opcode::kCopy:
    case Opcode::kStopGradient:
    case Opcode::kCustomGradient:
      return a;
    case Opcode::kAdd:
      return a + b;
    case Opcode::kSubtract:
      return a - b;
    case Opcode::kMultiply:
      return a * b;
    case Opcode::kDivide:
      return a / b;
    case Opcode::kNegate:
      return -a;
    // A NaN in either operand gives NaN, as in NumPy.
    case Opcode::kMaximum:
      return if_equal(a, a, if_less(b, a, a, b), a);
    case Opcode::kMinimum:
      return if_equal(a, a, if_less(a, b, a, b), a);
    case Opcode::kAbs:
      return magnitude(a);
    case Opcode::kRelu:
      return relu(a);
    case Opcode::kLess:
      return if_less(a, b, V(1), V(0));
    case Opcode::kLessEqual:
      return if_at_most(a, b, V(1), V(0));
    case Opcode::kEqual:
      return if_equal(a, b, V(1), V(0));
    case Opcode::kNotEqual:
      return if_equal(a, b, V(0), V(1));
    case Opcode::kWhere:
      return if_equal(a, V(0), c, b);
    case Opcode::kPower:
      return pow(a, b);
    case Opcode::kSqrt:
      return square_root(a);
    case Opcode::kExp:
      return exp(a);
    case Opcode::kExpm1:
      return expm1(a);
    case Opcode::kLog:
      return log(a);
    case Opcode::kLog1p:
      return log1p(a);
    case Opcode::kSin:
      return sin(a);
    case Opcode::kCos:
      return cos(a);
    case Opcode::kErf:
      return erf(a);
    case Opcode::kTanh:
      return tanh(a);
    case Opcode::kSigmoid:
      return sigmoid(a);
    case Opcode::kSoftplus:
      return relu(a) + log1p(exp(-magnitude(a)));
    case Opcode::kBlend:
      return a * c + b * (V(1) - c);
    // `a` is the result's gradient. Here it goes to b, and a tie with c shares it equally.
    case Opcode::kMaximumGradient:
      return if_less(b, c, V(0), if_equal(b, c, a * V(0.5F), a));
    // In these three, b is the activation's result.
    case Opcode::kReluGradient:
      return if_at_most(b, V(0), V(0), a);
    case Opcode::kTanhGradient:
      return a * (V(1) - b * b);
    case Opcode::kSigmoidGradient:
      return a * (b * (V(1) - b));
    case Opcode::kMultiplyAdd:
      return a * b + c;
    case Opcode::kTwoProducts:
      return a * b + c * d;
    case Opcode::kScaledDifference:
      return (a - b) * c;
    case Opcode::kScaledTanh:
      return tanh(a) * b;
    case Opcode::kScaledSigmoid:
      return sigmoid(a) * b;
    case Opcode::kTanhOfSum:
      return tanh(a + b);
    case Opcode::kSigmoidOfSum:
      return sigmoid(a + b);
    case Opcode::kScaledTanhGradient:
      return a * b * (V(1) - c * c);
    case Opcode::kScaledSigmoidGradient:
      return a * b * (c * (V(1) - c));
    case Opcode::kDifferenceTanhGradient:
      return (a - b) * c * (V(1) - d * d);
    case Opcode::kDifferenceSigmoidGradient:
      return (a - b) * c * (d * (V(1) - d));
    case Opcode::kBlendOfTanh:
      return tanh(a) * c + b * (V(1) - c);
  }
  return a;
}

}  // namespace rnnfast
