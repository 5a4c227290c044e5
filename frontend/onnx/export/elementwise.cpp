#include <cmath>
#include <numbers>

#include "frontend/onnx/export/translate.h"
#include "passes/constants.h"

// ONNX leaves some results open that Sinter defines, such as that of a division by zero. Those
// cases are spelled out.

namespace sinter::onnx::exporting {
namespace {

using ir::Op;

int width_of(DType dtype) {
  return static_cast<int>(8 * size_of(dtype));
}

Wire saturated(const Wire& given, DType dtype) {
  const Wire x = widened(given);
  const double past = std::ldexp(1, width_of(dtype) - (is_signed_integer(dtype) ? 1 : 0));
  const Wire is_past = x >= past;
  const Wire inside =
      x.unless(is_past | x.is_nan(), 0).apply("Max", {x.like(ir::Scalar::lowest(dtype))});
  return widened(inside.as(dtype)).unless(is_past, ir::Scalar::highest(dtype)).as(dtype);
}

Wire converted(const Wire& x, DType dtype) {
  if (is_floating(x.dtype) && is_integer(dtype)) return saturated(x, dtype);
  const bool has_half = working_dtype(dtype) == f32 || working_dtype(x.dtype) == f32;
  return (has_half && x.dtype != dtype ? x.as(f32) : x).as(dtype);
}

Wire reinterpreted(const Wire& x, DType dtype) {
  if (x.dtype == dtype || (is_integer(x.dtype) && is_integer(dtype))) return x.as(dtype);
  x.out->need_opset(26);
  return x.apply(dtype, "BitCast", {}, {{"to", code_of(dtype)}});
}

// Kahan's forms, in which the rounding of the inner value cancels.

Wire exponential_less_one(const Wire& x) {
  const Wire power = x.apply("Exp");
  const Wire plain = power - 1;
  return (plain * (x / power.apply("Log")))
      .unless(x.apply("Abs") >= 1, plain)
      .unless(plain.equals(0), x);
}

Wire logarithm_of_one_more(const Wire& x) {
  const Wire sum = x + 1;
  const Wire plain = sum.apply("Log");
  return (plain * (x / (sum - 1))).unless(x >= 1, plain).unless(sum.equals(1), x);
}

Wire angle(const Wire& y, const Wire& x) {
  const auto has_sign = [](const Wire& value) { return (value < 0) | (value.like(1) / value < 0); };
  const Wire up = y.apply("Abs");
  const Wire along = x.apply("Abs");
  const Wire slope = (up / along).unless(up.equals(along), up.apply("Sign"));
  const Wire acute = slope.apply("Atan");
  const Wire upper = acute.unless(has_sign(x), acute.like(std::numbers::pi) - acute);
  return upper * y.like(1).unless(has_sign(y), -1);
}

/// `divisor` is the value of `b`, if that is known.
Wire integer_division(Op op, const Wire& a, const Wire& b, std::optional<double> divisor) {
  const Wire x = widened(a);
  const Wire y = widened(b);
  const auto result_for = [&](const Wire& quotient) {
    return op == Op::divide ? quotient : x - quotient * y;
  };
  const auto quotient_by = [&](const Wire& safe) {
    return a.dtype == u64 ? widened(a / safe.as(u64)) : x / safe;
  };
  if (divisor > 0) return result_for(quotient_by(y));
  // The least integer over -1 overflows, which some processors trap.
  const Wire flips = is_signed_integer(a.dtype) ? y.equals(-1) : y.equals(0);
  const Wire quotient = quotient_by(y.unless(y.equals(0) | flips, 1)).unless(flips, -x);
  return result_for(quotient).unless(y.equals(0), 0);
}

/// The bits of `x` move without a sign, by a count from 0 to 63.
Wire moved_bits(const Wire& x, const Wire& count, const std::string& direction) {
  return x.as(u64).apply("BitShift", {count.as(u64)}, {{"direction", direction}}).as(i64);
}

/// By squaring, since runtimes go through floats.
Wire integer_power(const Wire& a, const Wire& b) {
  const Wire base = widened(a);
  const Wire exponent = b.as(i64);
  Emitter& out = *a.out;
  const Wire one = (base * exponent.as(base.dtype)) * 0 + 1;
  const Wire always = out.constant(ir::Scalar::of(true));
  Wire power = out.loop(
      out.size(width_of(a.dtype)), always, {one, base}, [&](const Wire& bit, const Wires& now) {
        const Wire is_set = (moved_bits(exponent, bit, "RIGHT") & 1).equals(1);
        return Wires{always, now[0].unless(is_set, now[0] * now[1]), now[1] * now[1]};
      })[0];
  if (!is_signed_integer(a.dtype)) return power;
  return power.unless((exponent < 0) & ~base.apply("Abs").equals(1), 0);
}

Wire shifted(Op op, const Wire& a, const Wire& b, std::optional<double> known) {
  const Wire count = b.as(i64);
  const bool is_within = known >= 0 && known < width_of(a.dtype);
  const auto moved = [&](const Wire& x) {
    const Wire result =
        moved_bits(x, is_within ? count : count & 63, op == Op::shift_left ? "LEFT" : "RIGHT");
    return is_within ? result : result.unless((count < 0) | (count >= width_of(a.dtype)), 0);
  };
  const Wire x = a.as(i64);
  if (op == Op::shift_left || !is_signed_integer(a.dtype)) return moved(x);
  const Wire fill = -(x < 0).as(i64);
  return moved(x ^ fill) ^ fill;
}

/// In any dtype that holds the result.
Wire unary(Op op, const Wire& a) {
  const Wire x = widened(a);
  switch (op) {
    case Op::negate: return -x;
    case Op::abs: return is_unsigned_integer(a.dtype) ? a : x.apply("Abs");
    case Op::expm1: return exponential_less_one(x);
    case Op::log1p: return logarithm_of_one_more(x);
    case Op::bitwise_not: return ~a;
    case Op::unpack_int8: return x - 128;
    case Op::stop_gradient:
    case Op::keep: return a;
    default: break;
  }
  // The others have ONNX's names.
  std::string type(to_string(op));
  type[0] = static_cast<char>(type[0] - 'a' + 'A');
  return x.apply(type);
}

Wire binary(Op op, const Wire& a, const Wire& b, std::optional<double> known) {
  const Wire x = widened(a);
  const Wire y = widened(b);
  const bool is_real = is_floating(a.dtype);
  switch (op) {
    case Op::add: return x + y;
    case Op::subtract: return x - y;
    case Op::multiply: return x * y;
    case Op::divide: return is_real ? x / y : integer_division(op, a, b, known);
    case Op::fmod:
      return is_real ? x.apply("Mod", {y}, {{"fmod", 1}}) : integer_division(op, a, b, known);
    case Op::power: return is_real ? x.apply("Pow", {y}) : integer_power(a, b);
    case Op::atan2: return angle(x, y);
    case Op::maximum: return unordered(ordered(a).apply("Max", {ordered(b)}), a.dtype);
    case Op::minimum: return unordered(ordered(a).apply("Min", {ordered(b)}), a.dtype);
    case Op::bitwise_and: return a & b;
    case Op::bitwise_or: return a | b;
    case Op::bitwise_xor: return a ^ b;
    case Op::shift_left:
    case Op::shift_right: return shifted(op, a, b, known);
    case Op::equal: return x.equals(y);
    case Op::not_equal: return ~x.equals(y);
    case Op::less: return ordered(a) < ordered(b);
    case Op::less_equal: return ordered(a) <= ordered(b);
    case Op::unpack_int4: return (x & 15).unless((y & 1).equals(1), (x & 240) / 16) - 8;
    default: fail("ONNX has nothing for {}", op);
  }
}

/// Runtimes join a Relu with the layer before it, so it is worth finding.
bool is_relu(const Step& step) {
  const ir::Node& test = step.graph[step.node.operands[0]];
  return is_floating(step.node.type.dtype) && test.op == Op::less_equal &&
         test.operands[0] == step.node.operands[2] && step.constant(1) == 0 &&
         passes::constant_of(step.graph, test.operands[1]) == 0;
}

Wire elementwise(const Step& step) {
  const Op op = step.node.op;
  const Wire& first = step.operands.front().wire;
  const Wire& last = step.operands.back().wire;
  if (op == Op::cast) return converted(first, step.node.type.dtype);
  if (op == Op::bitcast) return reinterpreted(first, step.node.type.dtype);
  if (op != Op::select)
    return step.operands.size() == 1 ? unary(op, first) : binary(op, first, last, step.constant(1));
  if (is_relu(step)) return last.as(layer_dtype(last.dtype)).apply("Relu");
  return widened(last).unless(first, widened(step.operands[1].wire));
}

}  // namespace

Wire combined(Op op, const Wire& a, const Wire& b) {
  return binary(op, a, b, std::nullopt).as(a.dtype);
}

Held translate_elementwise(const Step& step) {
  const Op op = step.node.op;
  if (op == Op::as_gelu) return step.operands[0];
  const Wire wire = elementwise(step).as(step.node.type.dtype);
  std::vector<Shape> shapes;
  for (const Held& operand : step.operands) shapes.push_back(operand.own);
  Held result(wire, op == Op::select && is_relu(step) ? shapes[2] : joint_shape(shapes));
  result.shape = step.node.type.shape;
  return result;
}

}  // namespace sinter::onnx::exporting
