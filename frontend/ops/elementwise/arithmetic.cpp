#include <sinter/ops/elementwise.h>
#include <sinter/ops/operators.h>

#include <optional>

#include "frontend/ops/complex/parts.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/dtype.h"

namespace sinter {
namespace {

using namespace frontend;
using ir::Op;

Tensor promoted(Op op, const Tensor& a, const Tensor& b) {
  return record(op, aligned({a, b}, result_dtype({a, b})));
}

/// A scalar is not rounded to a half type before it is applied: only the result is.
Tensor arithmetic(Op op, const Tensor& a, const Tensor& b, DType dtype) {
  // A real factor scales each part, so it costs half, and an infinite one makes no NaN.
  if (is_complex(dtype) && (op == Op::multiply || op == Op::divide) && !is_complex(b.dtype())) {
    const auto [x, y] = parts_of(as_result(a, dtype));
    return sinter::complex(arithmetic(op, x, b, x.dtype()), arithmetic(op, y, b, y.dtype()));
  }
  if (is_complex(dtype) && op == Op::multiply && !is_complex(a.dtype()))
    return arithmetic(op, b, a, dtype);
  const auto is_other_scalar = [&](const Tensor& x) { return x.rank() == 0 && x.dtype() != dtype; };
  if (ir::is_half(dtype) && (is_other_scalar(a) || is_other_scalar(b))) {
    return as_result(record(op, aligned({a, b}, f32)), dtype);
  }
  return record(op, aligned({a, b}, dtype));
}

/// For a function of several steps: `body` takes aligned operands, half types widened.
Tensor stepwise(const Tensor& a, const Tensor& b, Tensor (*body)(const Tensor&, const Tensor&)) {
  const DType dtype = result_dtype({a, b});
  expect_real(dtype);
  const std::vector<Tensor> operands = aligned({a, b}, ir::compute_dtype(dtype));
  return as_result(body(operands[0], operands[1]), dtype);
}

/// Where rounding the quotient down differs from truncating it.
Tensor rounds_down(const Tensor& rest, const Tensor& divisor) {
  const Tensor zero = convert(Operand(0), rest.dtype(), is_weak(rest));
  return rest != zero && (rest < zero) != (divisor < zero);
}

Tensor floored_quotient(const Tensor& a, const Tensor& b) {
  if (!is_floating(a.dtype())) {
    Tensor truncated = record(Op::divide, {a, b});
    if (is_unsigned_integer(a.dtype())) return truncated;
    return where(rounds_down(a - truncated * b, b) && b != 0, truncated - 1, truncated);
  }
  const Tensor dividend = stop_gradient(a);
  const Tensor divisor = stop_gradient(b);
  // The exact remainder decides, as floor(a / b) is one too high when the division rounds up.
  const Tensor rest = record(Op::fmod, {dividend, divisor});
  const Tensor truncated = round((dividend - rest) / divisor);
  const Tensor floored = where(rounds_down(rest, divisor), truncated - 1, truncated);
  const Tensor plain = dividend / divisor;
  return where(divisor == 0, plain, where(floored == 0, plain * 0, floored));
}

Tensor floored_remainder(const Tensor& a, const Tensor& b) {
  Tensor rest = record(Op::fmod, {a, b});
  if (is_unsigned_integer(a.dtype())) return rest;
  if (is_signed_integer(a.dtype())) return where(rounds_down(rest, b), rest + b, rest);
  // Mirrored so that the divisor is positive, which also gives a zero the divisor's sign.
  const Tensor is_negative = b < 0;
  const Tensor mirrored = where(is_negative, -rest, rest);
  const Tensor wrapped = mirrored + where(mirrored < 0, abs(b), 0);
  return where(is_negative, -wrapped, wrapped);
}

Tensor truncated_quotient(const Tensor& a, const Tensor& b) {
  return trunc(record(Op::divide, {a, b}));
}

/// Exponents for which multiplying or dividing agrees with `pow`, special values included.
std::optional<Tensor> small_power(const Tensor& base, const Tensor& exponent, DType dtype) {
  const std::optional<ir::Scalar> known = literal_value(exponent);
  if (!known || !is_weak(exponent) || dtype == boolean) return std::nullopt;
  const double count = known->to_double();
  if (count == 0.5 && is_complex(dtype)) return sqrt(base);
  const bool inverts = count == -1 && ir::is_inexact(dtype);
  if (!inverts && count != 1 && count != 2 && count != 3 && count != 4) return std::nullopt;
  Tensor x = as_result(base, ir::compute_dtype(dtype));
  if (inverts) return 1 / x;
  if (count == 1) return x;
  Tensor squared = x * x;
  if (count == 2) return squared;
  return squared * (count == 3 ? x : squared);
}

}  // namespace

Tensor add(const Operand& a, const Operand& b) {
  const OpCall call("add", a);
  const DType dtype = result_dtype({a, b});
  return arithmetic(dtype == boolean ? Op::bitwise_or : Op::add, a, b, dtype);
}

Tensor multiply(const Operand& a, const Operand& b) {
  const OpCall call("multiply", a);
  const DType dtype = result_dtype({a, b});
  return arithmetic(dtype == boolean ? Op::bitwise_and : Op::multiply, a, b, dtype);
}

Tensor subtract(const Operand& a, const Operand& b) {
  const OpCall call("subtract", a);
  return arithmetic(Op::subtract, a, b, result_dtype({a, b}));
}

Tensor divide(const Operand& a, const Operand& b) {
  const OpCall call("divide", a);
  return arithmetic(Op::divide, a, b, floating_result_dtype({a, b}));
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  const OpCall call("floor_divide", a);
  return stepwise(a, b, floored_quotient);
}

Tensor remainder(const Operand& a, const Operand& b) {
  const OpCall call("remainder", a);
  return stepwise(a, b, floored_remainder);
}

Tensor trunc_divide(const Operand& a, const Operand& b) {
  const OpCall call("trunc_divide", a);
  return stepwise(a, b, truncated_quotient);
}

Tensor fmod(const Operand& a, const Operand& b) {
  const OpCall call("fmod", a);
  return arithmetic(Op::fmod, a, b, result_dtype({a, b}));
}

Tensor pow(const Operand& base, const Operand& exponent) {
  const OpCall call("pow", base);
  const DType dtype = result_dtype({base, exponent});
  if (const std::optional<Tensor> product = small_power(base, exponent, dtype)) {
    return as_result(*product, dtype);
  }
  return arithmetic(Op::power, base, exponent, dtype);
}

Tensor maximum(const Operand& a, const Operand& b) {
  const OpCall call("maximum", a);
  return promoted(Op::maximum, a, b);
}

Tensor minimum(const Operand& a, const Operand& b) {
  const OpCall call("minimum", a);
  return promoted(Op::minimum, a, b);
}

Tensor bitwise_and(const Operand& a, const Operand& b) {
  const OpCall call("bitwise_and", a);
  return promoted(Op::bitwise_and, a, b);
}

Tensor bitwise_or(const Operand& a, const Operand& b) {
  const OpCall call("bitwise_or", a);
  return promoted(Op::bitwise_or, a, b);
}

Tensor bitwise_xor(const Operand& a, const Operand& b) {
  const OpCall call("bitwise_xor", a);
  return promoted(Op::bitwise_xor, a, b);
}

Tensor left_shift(const Operand& x, const Operand& count) {
  const OpCall call("left_shift", x);
  return promoted(Op::shift_left, x, count);
}

Tensor right_shift(const Operand& x, const Operand& count) {
  const OpCall call("right_shift", x);
  return promoted(Op::shift_right, x, count);
}

}  // namespace sinter
