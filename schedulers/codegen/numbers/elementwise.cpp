#include "schedulers/codegen/numbers/elementwise.h"

#include <numbers>
#include <stdexcept>

#include "schedulers/codegen/numbers/bf16_pairs.h"
#include "schedulers/codegen/numbers/formats.h"
#include "schedulers/codegen/numbers/products.h"
#include "schedulers/codegen/numbers/vector_math.h"

namespace sinter::codegen {
namespace {

using ir::Op;

[[noreturn]] void no_code_for(Op op) {
  throw std::logic_error("no code for " + std::string(to_string(op)));
}

/// The C library's is called lane by lane. For f32 with a quotient below 2^29, f64 holds each step
/// of `a - trunc(a / b) * b` exactly.
Value float_remainder(const Value& a, const Value& b) {
  Code& code = a.code();
  if (a.type().bits() != 32 || (code.dialect() != Dialect::cpu && code.dialect() != Dialect::ptx))
    return math::library("fmod", {a, b});
  const Value is_plain = (magnitude(a) < magnitude(b) * 0x1p29) & (magnitude(b) < infinity_like(b));
  const auto widened = [&](const Value& x) {
    return convert(select(is_plain, magnitude(x), x.constant(1)), Halide::Float(64));
  };
  const Value dividend = widened(a);
  const Value divisor = widened(b);
  const Value whole = convert(convert(dividend / divisor, Halide::Int(32)), Halide::Float(64));
  const Cell rest(flip_sign(magnitude(convert(dividend - whole * divisor, a.type())), a));
  code.when(any_lane(~is_plain), [&] { rest.set(math::library("fmod", {a, b})); });
  return rest.get();
}

Value on_floats(Op op, const Value& a, const Value& b) {
  const bool is_single = a.type().bits() == 32;
  const auto function = [&](Value (*ours)(const Value&)) {
    return is_single ? ours(a) : math::library(std::string(to_string(op)), {a});
  };
  switch (op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return math::divide(a, b);
    case Op::fmod: return float_remainder(a, b);
    case Op::power: return is_single ? math::power(a, b) : math::library("pow", {a, b});
    case Op::atan2: return is_single ? math::atan2(a, b) : math::library("atan2", {a, b});
    case Op::sqrt: return math::exact("sqrt", a);
    case Op::exp: return function(math::exp);
    case Op::expm1: return function(math::expm1);
    case Op::log: return function(math::log);
    case Op::log1p: return function(math::log1p);
    case Op::tanh: return function(math::tanh);
    case Op::erf: return function(math::erf);
    case Op::sin: return function(math::sin);
    case Op::cos: return function(math::cos);
    default: no_code_for(op);
  }
}

/// On CUDA, what gives a bf16 in fewer instructions; undefined if nothing does.
Value on_bf16(Op op, const Value& a, const Value& b) {
  if (a.code().dialect() != Dialect::ptx) return {};
  const Type single = Halide::Float(32);
  // No quotient of two bf16 is near enough to a tie for an error of 2 ulp of f32 to change it.
  if (op == Op::divide)
    return round_to(inline_ptx("div.full.f32 $0, $1, $2;", single, {a, b}), bf16);
  if (op == Op::exp)
    return round_to(inline_ptx("ex2.approx.f32 $0, $1;", single, {a * std::numbers::log2e}), bf16);
  if (op == Op::erf && a.code().has_bf16_instructions()) return math::erf_of_bf16(a);
  if (!has_pairs(a) && !has_pairs(b)) return {};
  const auto fused = [&](const Value& left, const Value& right, const Value& term) {
    const auto pairs = [&](const Value& x) {
      return to_pairs(spread(x, std::max(a.lanes(), b.lanes())));
    };
    return from_pairs(inline_ptx("fma.rn.bf16x2 $0, $1, $2, $3;", Halide::UInt(32),
                                 {pairs(left), pairs(right), pairs(term)}));
  };
  switch (op) {
    case Op::add: return fused(a, a.constant(1), b);
    case Op::subtract: return fused(b, a.constant(-1), a);
    // Adding +0 would turn a product of -0 into +0.
    case Op::multiply: return fused(a, b, flip_sign(a.constant(0), a.constant(-1)));
    default: return {};
  }
}

Value integer_division(Op op, const Value& a, const Value& b) {
  // Dividing the lowest value by -1 would trap.
  const Value is_zero = equal(b, 0);
  const Value is_minus_one = b.type().is_int() ? equal(b, -1) : is_zero;
  const Value divisor = select(is_zero | is_minus_one, b.constant(1), b);
  const bool goes_through_floats = a.type().bits() <= 32 && divides_faster_as_floats(a, divisor);
  if (op == Op::fmod && !goes_through_floats) return a % divisor;
  const Value quotient = goes_through_floats ? quotient_through_floats(a, divisor) : a / divisor;
  if (op == Op::fmod) return a - quotient * divisor;
  return select(is_zero, a.constant(0),
                select(is_minus_one, reinterpret(0 - bits_of(a), a.type()), quotient));
}

Value integer_power(const Value& base, const Value& exponent) {
  Code& code = base.code();
  const int lanes = std::max(base.lanes(), exponent.lanes());
  const Cell square(spread(bits_of(base), lanes));
  const Cell product(spread(bits_of(base).constant(1), lanes));
  code.repeat(code.index(base.type().bits()), [&](const Value& bit) {
    const Value is_set = equal((exponent >> convert(bit, exponent.type())) & 1, 1);
    product.set(select(is_set, product.get() * square.get(), product.get()));
    square.set(square.get() * square.get());
  });
  Value result = reinterpret(product.get(), base.type());
  if (!base.type().is_int()) return result;
  return select((exponent >= 0) | equal(base, 1) | equal(base, -1), result, base.constant(0));
}

Value shift(Op op, const Value& a, const Value& count) {
  const int width = a.type().bits();
  const Value fits = bits_of(count) < width;
  const Value safe_count = select(fits, count, count.constant(width - 1));
  if (op == Op::shift_right && a.type().is_int()) return a >> safe_count;
  const Value shifted = op == Op::shift_left ? bits_of(a) << safe_count : a >> safe_count;
  return select(fits, reinterpret(shifted, a.type()), a.constant(0));
}

/// Unsigned arithmetic wraps, where signed overflow would be undefined.
Value on_integers(Op op, const Value& a, const Value& b) {
  const auto signed_again = [&](const Value& bits) { return reinterpret(bits, a.type()); };
  switch (op) {
    case Op::negate: return signed_again(0 - bits_of(a));
    case Op::abs: return a.type().is_int() ? select(a < 0, signed_again(0 - bits_of(a)), a) : a;
    case Op::add: return signed_again(bits_of(a) + bits_of(b));
    case Op::subtract: return signed_again(bits_of(a) - bits_of(b));
    case Op::multiply: return signed_again(bits_of(a) * bits_of(b));
    case Op::divide:
    case Op::fmod: return integer_division(op, a, b);
    case Op::power: return integer_power(a, b);
    case Op::shift_left:
    case Op::shift_right: return shift(op, a, b);
    case Op::unpack_int4: return ((a >> ((b & 1) * 4)) & 15) - 8;
    case Op::unpack_int8: return signed_again(bits_of(a) - 128);
    case Op::dot_bytes: return dot_bytes(a, b);
    default: no_code_for(op);
  }
}

Value extreme(const Value& a, const Value& b, bool is_maximum) {
  if (a.type().is_float() && b.lanes() < a.lanes() && !a.code().is_gpu()) {
    // Against a bound that all lanes share, such as a rectifier's, one comparison is enough.
    const Value beyond = is_maximum ? infinity_like(b) : 0 - infinity_like(b);
    const Value bound = select(is_nan(b), beyond, b);
    return select(is_maximum ? a <= bound : a >= bound, b, a);
  }
  const Value a_wins = is_maximum ? a > b : a < b;
  if (a.type().is_float() && !a.code().is_gpu()) {
    // All bits set are a NaN. Joining the two conditions would be slow on wide vectors.
    const Value chosen = bits_of(select(a_wins, a, b));
    return reinterpret(select(is_nan(a), ~chosen.constant(0), chosen), a.type());
  }
  return select(a.type().is_float() ? a_wins | is_nan(a) : a_wins, a, b);
}

}  // namespace

bool divides_faster_as_floats(const Value& a, const Value& b) {
  return a.code().dialect() == Dialect::cpu && std::max(a.lanes(), b.lanes()) > 1;
}

Value quotient_through_floats(const Value& a, const Value& b) {
  const Type real = Halide::Float(a.type().bits() <= 16 ? 32 : 64);
  return convert(convert(a, real) / convert(b, real), a.type());
}

Value elementwise(Op op, DType from, DType to, const std::vector<Value>& operands) {
  const Value& a = operands.front();
  const Value& b = operands.back();
  switch (op) {
    case Op::cast: return cast(a, from, to);
    case Op::bitcast: return bitcast(a, from, to);
    case Op::stop_gradient:
    case Op::keep:
    case Op::as_gelu: return a;
    case Op::select: return select(a, operands[1], b);
    case Op::equal: return equal(a, b);
    case Op::not_equal: return ~equal(a, b);
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    case Op::maximum: return extreme(a, b, /*is_maximum=*/true);
    case Op::minimum: return extreme(a, b, /*is_maximum=*/false);
    case Op::bitwise_not: return ~a;
    case Op::bitwise_and: return a & b;
    case Op::bitwise_or: return a | b;
    case Op::bitwise_xor: return a ^ b;
    case Op::floor: return math::exact("floor", a);
    case Op::ceil: return math::exact("ceil", a);
    case Op::round: return math::round(a);
    default: break;
  }
  if (!is_floating(from)) return on_integers(op, a, b);
  if (op == Op::negate) return flip_sign(a, a.constant(-1));
  if (op == Op::abs) return magnitude(a);
  const Value quick = to == bf16 ? on_bf16(op, a, b) : Value();
  return quick.is_defined() ? quick : round_to(on_floats(op, a, b), to);
}

}  // namespace sinter::codegen
