#include <sinter/ops/elementwise.h>
#include <sinter/ops/operators.h>

#include "frontend/ops/complex/functions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/dtype.h"

namespace sinter {
namespace {

using namespace frontend;
using ir::Op;

Tensor floating_unary(Op op, const Tensor& x) {
  return record(op, {as_result(x, floating_result_dtype({x}))});
}

/// Integers are whole already.
Tensor rounding(Op op, const Tensor& x) {
  return ir::is_inexact(x.dtype()) ? record(op, {x}) : x;
}

}  // namespace

Tensor astype(const Operand& x, DType dtype) {
  const OpCall call("astype", x);
  return as_dtype(x, dtype);
}

Tensor bitcast(const Operand& x, DType dtype) {
  const OpCall call("bitcast", x);
  return record(Op::bitcast, {as_dtype(x, x.dtype())}, ir::CastAttributes{dtype});
}

Tensor stop_gradient(const Operand& x) {
  const OpCall call("stop_gradient", x);
  return record(Op::stop_gradient, {x});
}

Tensor negative(const Operand& x) {
  const OpCall call("negative", x);
  return record(Op::negate, {x});
}

Tensor abs(const Operand& x) {
  const OpCall call("abs", x);
  const bool has_sign = ir::is_inexact(x.dtype()) || is_signed_integer(x.dtype());
  return has_sign ? record(Op::abs, {x}) : Tensor(x);
}

Tensor square(const Operand& x) {
  const OpCall call("square", x);
  return multiply(x, x);
}

Tensor sign(const Operand& x) {
  const OpCall call("sign", x);
  if (is_complex(x.dtype())) return from_parts(complex_math::sign(parts_of(x)));
  if (is_floating(x.dtype())) {
    // What is neither above nor below zero is a zero or NaN.
    return where(x > 0, 1, where(x < 0, -1, abs(stop_gradient(x))));
  }
  if (is_signed_integer(x.dtype())) return minimum(maximum(x, -1), 1);
  return as_result(x != 0, x.dtype());
}

Tensor floor(const Operand& x) {
  const OpCall call("floor", x);
  return rounding(Op::floor, x);
}

Tensor ceil(const Operand& x) {
  const OpCall call("ceil", x);
  return rounding(Op::ceil, x);
}

Tensor round(const Operand& x) {
  const OpCall call("round", x);
  return rounding(Op::round, x);
}

Tensor trunc(const Operand& x) {
  const OpCall call("trunc", x);
  return ir::is_inexact(x.dtype()) ? where(x < 0, ceil(x), floor(x)) : Tensor(x);
}

Tensor reciprocal(const Operand& x) {
  const OpCall call("reciprocal", x);
  return divide(1, x);
}

Tensor rsqrt(const Operand& x) {
  const OpCall call("rsqrt", x);
  return as_result(1 / sqrt(widened(x)), floating_result_dtype({x}));
}

Tensor sqrt(const Operand& x) {
  const OpCall call("sqrt", x);
  return floating_unary(Op::sqrt, x);
}

Tensor exp(const Operand& x) {
  const OpCall call("exp", x);
  return floating_unary(Op::exp, x);
}

Tensor expm1(const Operand& x) {
  const OpCall call("expm1", x);
  return floating_unary(Op::expm1, x);
}

Tensor log(const Operand& x) {
  const OpCall call("log", x);
  return floating_unary(Op::log, x);
}

Tensor log1p(const Operand& x) {
  const OpCall call("log1p", x);
  return floating_unary(Op::log1p, x);
}

Tensor tanh(const Operand& x) {
  const OpCall call("tanh", x);
  return floating_unary(Op::tanh, x);
}

Tensor erf(const Operand& x) {
  const OpCall call("erf", x);
  return floating_unary(Op::erf, x);
}

Tensor sin(const Operand& x) {
  const OpCall call("sin", x);
  return floating_unary(Op::sin, x);
}

Tensor cos(const Operand& x) {
  const OpCall call("cos", x);
  return floating_unary(Op::cos, x);
}

Tensor bitwise_not(const Operand& x) {
  const OpCall call("bitwise_not", x);
  return record(Op::bitwise_not, {x});
}

}  // namespace sinter
