#include <array>
#include <cmath>

#include "graph/interpreter.h"
#include "graph/reference/primitives.h"
#include "graph/support/fail.h"

namespace sinter::ir {
namespace {

std::uint64_t width_of(DType dtype) {
  return size_of(dtype) * 8;
}

bool is_negative_integer(Scalar value) {
  return is_signed_integer(value.dtype) && value.to_int64() < 0;
}

bool is_nan(Scalar value) {
  return is_floating(value.dtype) && std::isnan(value.to_double());
}

bool is_less(Scalar a, Scalar b) {
  if (is_floating(a.dtype)) return a.to_double() < b.to_double();
  return is_signed_integer(a.dtype) ? a.to_int64() < b.to_int64() : a.bits < b.bits;
}

bool is_equal(Scalar a, Scalar b) {
  return is_floating(a.dtype) ? a.to_double() == b.to_double() : a.bits == b.bits;
}

double real_arithmetic(Op op, double a, double b) {
  switch (op) {
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::round: return std::nearbyint(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::tanh: return std::tanh(a);
    case Op::erf: return std::erf(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::fmod: return std::fmod(a, b);
    case Op::power: return std::pow(a, b);
    case Op::atan2: return std::atan2(a, b);
    default: fail_internal("{} is not defined on floats", op);
  }
}

Scalar floating(Op op, Scalar a, Scalar b) {
  const std::uint64_t sign = std::uint64_t{1} << (width_of(a.dtype) - 1);
  if (op == Op::negate) return {a.dtype, a.bits ^ sign};
  if (op == Op::abs) return {a.dtype, a.bits & ~sign};
  return Scalar::of(real_arithmetic(op, a.to_double(), b.to_double()), a.dtype);
}

/// The absolute value, which fits even for the least i64.
std::uint64_t magnitude(Scalar value) {
  return is_negative_integer(value) ? 0 - static_cast<std::uint64_t>(value.to_int64()) : value.bits;
}

std::uint64_t negate_if(bool condition, std::uint64_t value) {
  return condition ? 0 - value : value;
}

std::uint64_t integer_power(Scalar base, Scalar exponent) {
  if (is_negative_integer(exponent)) {
    if (magnitude(base) != 1) return 0;
    return negate_if(is_negative_integer(base) && (exponent.bits & 1) != 0, 1);
  }
  std::uint64_t result = 1;
  std::uint64_t square = base.bits;
  for (std::uint64_t left = exponent.bits; left != 0; left >>= 1, square *= square) {
    if ((left & 1) != 0) result *= square;
  }
  return result;
}

/// The low bits of the result. Everything is unsigned, so nothing overflows.
std::uint64_t integer_arithmetic(Op op, Scalar a, Scalar b) {
  switch (op) {
    case Op::negate: return 0 - a.bits;
    case Op::abs: return magnitude(a);
    case Op::bitwise_not: return a.dtype == boolean ? a.bits ^ 1 : ~a.bits;
    case Op::add: return a.bits + b.bits;
    case Op::subtract: return a.bits - b.bits;
    case Op::multiply: return a.bits * b.bits;
    case Op::divide:
    case Op::fmod: {
      const std::uint64_t divisor = magnitude(b);
      if (divisor == 0) return 0;
      if (op == Op::fmod) return negate_if(is_negative_integer(a), magnitude(a) % divisor);
      return negate_if(is_negative_integer(a) != is_negative_integer(b), magnitude(a) / divisor);
    }
    case Op::power: return integer_power(a, b);
    case Op::unpack_int4: return (a.bits >> 4 * (b.bits & 1) & 15) - 8;
    case Op::unpack_int8: return a.bits - 128;
    case Op::dot_bytes: return reference::dot_bytes(a.bits, b.bits);
    case Op::bitwise_and: return a.bits & b.bits;
    case Op::bitwise_or: return a.bits | b.bits;
    case Op::bitwise_xor: return a.bits ^ b.bits;
    // Read without its sign, a negative count is past the width as well.
    case Op::shift_left: return b.bits < width_of(a.dtype) ? a.bits << b.bits : 0;
    case Op::shift_right: {
      const std::uint64_t fill = is_negative_integer(a) ? ~std::uint64_t{0} : 0;
      if (b.bits >= width_of(a.dtype)) return fill;
      return ((static_cast<std::uint64_t>(a.to_int64()) ^ fill) >> b.bits) ^ fill;
    }
    default: fail_internal("{} is not defined on integers", op);
  }
}

}  // namespace

Scalar evaluate_elementwise(Op op, DType dtype, std::span<const Scalar> operands) {
  const Scalar a = operands.front();
  const Scalar b = operands.back();
  switch (op) {
    case Op::cast: return a.cast(dtype);
    case Op::bitcast: return {dtype, a.bits};
    case Op::stop_gradient:
    case Op::keep:
    case Op::as_gelu: return a;
    case Op::select: return operands[a.bits != 0 ? 1 : 2];
    case Op::maximum: return is_less(b, a) || is_nan(a) ? a : b;
    case Op::minimum: return is_less(a, b) || is_nan(a) ? a : b;
    case Op::equal: return Scalar::of(is_equal(a, b));
    case Op::not_equal: return Scalar::of(!is_equal(a, b));
    case Op::less: return Scalar::of(is_less(a, b));
    case Op::less_equal: return Scalar::of(is_less(a, b) || is_equal(a, b));
    default:
      return is_floating(dtype) ? floating(op, a, b)
                                : Scalar::of(integer_arithmetic(op, a, b), dtype);
  }
}

void reference::elementwise(Op op, Operands operands, Array& result) {
  std::array<Scalar, 3> values;
  const std::size_t count = result.size();
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t k = 0; k < operands.size(); ++k) values[k] = operands[k]->get(i);
    result.set(i, evaluate_elementwise(op, result.dtype, {values.data(), operands.size()}));
  }
}

}  // namespace sinter::ir
