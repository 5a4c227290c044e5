#include <limits>
#include <numbers>

#include "graph/support/fail.h"
#include "passes/autodiff/rules.h"

namespace sinter::passes::autodiff {
namespace {

using ir::Op;

Value sign(const Value& x) {
  const Value zero = x.constant(0);
  const Value positive = less(zero, x).cast(x.dtype());
  return positive - less(x, zero).cast(x.dtype());
}

/// The special cases change an operand, not the result: a masked infinity would still turn the
/// next derivative into NaN.
Value power_slope_in_base(const Value& base, const Value& exponent) {
  const double tiny = base.dtype() == f64 ? std::numeric_limits<double>::min()
                                          : static_cast<double>(std::numeric_limits<float>::min());
  const Value has_reciprocal = less_equal(base.constant(tiny), base.apply(Op::abs));
  const Value is_flat =
      equal(exponent, 0).apply(Op::bitwise_and, has_reciprocal.apply(Op::bitwise_not));
  return exponent * base.apply(Op::power, select(is_flat, {}, exponent - exponent.constant(1)));
}

Value power_slope_in_exponent(const Value& base, const Value& exponent, const Value& result) {
  const Value is_flat =
      equal(base, 0).apply(Op::bitwise_and, less_equal(exponent.constant(0), exponent));
  return result * select(is_flat, base.constant(1), base).apply(Op::log);
}

/// Each operand that does not lose passes its tangent on; in a tie, half of it.
Value extreme_tangent(const Step& step) {
  const Value& a = step.operands[0];
  const Value& b = step.operands[1];
  const bool is_maximum = step.node.op == Op::maximum;
  const Value half = a.constant(0.5);
  const Value is_tie = equal(a, b);
  const Value share = select(is_tie, half, a.constant(1));
  const auto part = [&](const Value& own, const Value& other, const Value& tangent) {
    const Value loses = is_maximum ? less(own, other) : less(other, own);
    return select(loses, {}, tangent * share);
  };
  const Value first = part(a, b, step.tangents[0]);
  return first + part(b, a, step.tangents[1]);
}

Value unary_tangent(const ir::Node& node, const Value& x, const Value& y, const Value& t) {
  switch (node.op) {
    case Op::abs: return t * sign(x);
    case Op::sqrt: return t / (y + y);
    case Op::exp: return t * y;
    case Op::expm1: return t * (y + y.constant(1));
    case Op::log: return t / x;
    case Op::log1p: return t / (x + x.constant(1));
    case Op::tanh: return t * (y.constant(1) - y * y);
    case Op::erf: return t * ((-(x * x)).apply(Op::exp) * x.constant(2 * std::numbers::inv_sqrtpi));
    case Op::sin: return t * x.apply(Op::cos);
    case Op::cos: return t * -x.apply(Op::sin);
    default: fail("{}: {} has no derivative", ir::describe(node), node.op);
  }
}

}  // namespace

Value elementwise_tangent(const Step& step) {
  const Value& y = step.result;
  const Value& a = step.operands.front();
  const Value& b = step.operands.back();
  const Value& ta = step.tangents.front();
  const Value& tb = step.tangents.back();
  switch (step.node.op) {
    case Op::multiply:
      if (step.node.operands[0] == step.node.operands[1]) return ta * (a + a);
      return ta * b + tb * a;
    // Reversed, this divides once for both operands.
    case Op::divide: return (ta - tb * y) / b;
    case Op::fmod: return ta - tb * ((a - y) / b).apply(Op::round);
    case Op::power: return ta * power_slope_in_base(a, b) + tb * power_slope_in_exponent(a, b, y);
    case Op::atan2: {
      // Scaled so that the squares neither overflow nor vanish; flat at the origin.
      const Value largest =
          a.apply(Op::abs).apply(Op::maximum, b.apply(Op::abs)).apply(Op::stop_gradient);
      const Value is_origin = equal(largest, 0);
      const Value scale = select(is_origin, a.constant(1), largest);
      const Value up = a / scale;
      const Value across = b / scale;
      const Value squares = select(is_origin, a.constant(1), up * up + across * across);
      return (ta * across - tb * up) / (squares * scale);
    }
    case Op::maximum:
    case Op::minimum: return extreme_tangent(step);
    default: return unary_tangent(step.node, a, y, ta);
  }
}

}  // namespace sinter::passes::autodiff
