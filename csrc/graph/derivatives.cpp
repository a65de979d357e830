#include "graph/derivatives.h"

#include <numbers>
#include <stdexcept>

namespace rnnfast {
namespace {

using Gradients = std::vector<std::optional<Symbol>>;

Symbol less(Symbol a, Symbol b) { return pointwise(Opcode::kLess, {a, b}); }

// The gradients are zero, and not NaN, for the base of a ** 0 and for the exponent of 0 ** b.
Gradients power_gradients(Symbol a, Symbol b, Symbol y, Symbol d) {
  const Symbol zero = d.filled(0);
  const Symbol slope = b * pointwise(Opcode::kPower, {a, b - b.filled(1)});
  const Symbol d_a = d * where(b, slope, zero);
  return {d_a, d * where(a, y * pointwise(Opcode::kLog, {a}), zero)};
}

}  // namespace

Gradients operand_gradients(const PointwiseNode& node, Symbol d) {
  const auto operand = [&](std::size_t index) {
    return Symbol{d.graph, node.operands[std::min(index, node.operands.size() - 1)]};
  };
  const Symbol a = operand(0);
  const Symbol b = operand(1);
  const Symbol y{d.graph, node.target};
  const auto if_larger = [&](Symbol winner, Symbol loser) {
    return pointwise(Opcode::kMaximumGradient, {d, winner, loser});
  };
  switch (node.opcode) {
    case Opcode::kCopy:
      return {d};
    case Opcode::kAdd:
      return {d, d};
    case Opcode::kSubtract:
      return {d, -d};
    case Opcode::kMultiply:
      return {d * b, d * a};
    case Opcode::kDivide: {
      const Symbol quotient = d / b;
      return {quotient, -(quotient * y)};
    }
    case Opcode::kNegate:
      return {-d};
    case Opcode::kMaximum:
      return {if_larger(a, b), if_larger(b, a)};
    case Opcode::kMinimum:
      return {if_larger(b, a), if_larger(a, b)};
    case Opcode::kAbs: {
      const Symbol is_positive = less(d.filled(0), a);
      return {d * (is_positive - less(a, d.filled(0)))};
    }
    case Opcode::kRelu:
      return {pointwise(Opcode::kReluGradient, {d, y})};
    case Opcode::kLess:
    case Opcode::kLessEqual:
    case Opcode::kEqual:
    case Opcode::kNotEqual:
    case Opcode::kStopGradient:
      return {};
    case Opcode::kWhere:
      return {std::nullopt, where(a, d, d.filled(0)), where(a, d.filled(0), d)};
    case Opcode::kPower:
      return power_gradients(a, b, y, d);
    case Opcode::kSqrt:
      return {d / (y + y)};
    case Opcode::kExp:
      return {d * y};
    case Opcode::kExpm1:
      return {d * (1 + y)};
    case Opcode::kLog:
      return {d / a};
    case Opcode::kLog1p:
      return {d / (1 + a)};
    case Opcode::kSin:
      return {d * pointwise(Opcode::kCos, {a})};
    case Opcode::kCos:
      return {-(d * pointwise(Opcode::kSin, {a}))};
    case Opcode::kErf:
      return {d * (2 * std::numbers::inv_sqrtpi * pointwise(Opcode::kExp, {-(a * a)}))};
    case Opcode::kTanh:
      return {pointwise(Opcode::kTanhGradient, {d, y})};
    case Opcode::kSigmoid:
      return {pointwise(Opcode::kSigmoidGradient, {d, y})};
    case Opcode::kSoftplus:
      return {d * sigmoid(a)};
    case Opcode::kCustomGradient:
      return {std::nullopt, d * operand(2)};
    case Opcode::kBlend: {
      const Symbol d_a = d * operand(2);
      const Symbol d_b = d * (1 - operand(2));
      return {d_a, d_b, d * (a - b)};
    }
    default:
      throw std::logic_error("a cell cannot use " + std::string(info(node.opcode).name));
  }
}

}  // namespace rnnfast
