#include <sinter/ops/elementwise.h>
#include <sinter/ops/operators.h>

#include <limits>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/ops/support/real_functions.h"

namespace sinter {
namespace {

using namespace frontend;
using ir::Op;

/// An integer is compared with a weak one in 64 bits, so that a u8 is below 256 and above -1.
DType comparison_dtype(const Tensor& a, const Tensor& b) {
  const DType dtype = result_dtype({a, b});
  const bool may_not_fit = is_integer(dtype) && size_of(dtype) < 8 && (is_weak(a) || is_weak(b));
  return may_not_fit ? i64 : dtype;
}

Tensor compare(Op op, const Tensor& a, const Tensor& b) {
  return record(op, aligned({a, b}, comparison_dtype(a, b)));
}

Tensor logical(Op op, const Tensor& a, const Tensor& b) {
  return record(op, aligned({a, b}, boolean));
}

}  // namespace

Tensor equal(const Operand& a, const Operand& b) {
  const OpCall call("equal", a);
  return compare(Op::equal, a, b);
}

Tensor not_equal(const Operand& a, const Operand& b) {
  const OpCall call("not_equal", a);
  return compare(Op::not_equal, a, b);
}

Tensor less(const Operand& a, const Operand& b) {
  const OpCall call("less", a);
  return compare(Op::less, a, b);
}

Tensor less_equal(const Operand& a, const Operand& b) {
  const OpCall call("less_equal", a);
  return compare(Op::less_equal, a, b);
}

Tensor greater(const Operand& a, const Operand& b) {
  const OpCall call("greater", a);
  return compare(Op::less, b, a);
}

Tensor greater_equal(const Operand& a, const Operand& b) {
  const OpCall call("greater_equal", a);
  return compare(Op::less_equal, b, a);
}

Tensor isnan(const Operand& x) {
  const OpCall call("isnan", x);
  return compare(Op::not_equal, x, x);
}

Tensor isinf(const Operand& x) {
  const OpCall call("isinf", x);
  return is_complex(x.dtype()) ? isinf(real(x)) | isinf(imag(x)) : abs(x) == infinity;
}

Tensor isfinite(const Operand& x) {
  const OpCall call("isfinite", x);
  return is_complex(x.dtype()) ? isfinite(real(x)) & isfinite(imag(x)) : abs(x) < infinity;
}

Tensor logical_not(const Operand& x) {
  const OpCall call("logical_not", x);
  return record(Op::bitwise_not, {as_result(x, boolean)});
}

Tensor logical_and(const Operand& a, const Operand& b) {
  const OpCall call("logical_and", a);
  return logical(Op::bitwise_and, a, b);
}

Tensor logical_or(const Operand& a, const Operand& b) {
  const OpCall call("logical_or", a);
  return logical(Op::bitwise_or, a, b);
}

Tensor logical_xor(const Operand& a, const Operand& b) {
  const OpCall call("logical_xor", a);
  return logical(Op::bitwise_xor, a, b);
}

Tensor where(const Operand& condition, const Operand& a, const Operand& b) {
  const OpCall call("where", condition);
  if (condition.dtype() != boolean) {
    refuse("expected a boolean condition, got {}", type_of(condition));
  }
  // The condition takes part as the lowest kind: it only keeps two numbers from staying weak.
  const DType dtype = result_dtype({condition, a, b});
  if (is_weak(condition) && is_weak(a) && is_weak(b)) {
    return record(Op::select, {condition, as_result(a, dtype), as_result(b, dtype)});
  }
  const Shape shape = common_shape({condition, a, b});
  return record(Op::select, {broadcast(condition, shape), broadcast(as_dtype(a, dtype), shape),
                             broadcast(as_dtype(b, dtype), shape)});
}

Tensor clip(const Operand& x, const Operand& low, const Operand& high) {
  const OpCall call("clip", x);
  if (!low.is_defined() || !high.is_defined()) {
    const DType bounded =
        result_dtype({x, low.is_defined() ? low : x, high.is_defined() ? high : x});
    return clip(x, low.is_defined() ? Tensor(low) : literal(ir::Scalar::lowest(bounded)),
                high.is_defined() ? Tensor(high) : literal(ir::Scalar::highest(bounded)));
  }
  const DType dtype = result_dtype({x, low, high});
  const std::vector<Tensor> operands = aligned({x, low, high}, dtype);
  if (!is_floating(dtype)) return minimum(maximum(operands[0], operands[1]), operands[2]);
  const Tensor raised = where(operands[0] < operands[1] || isnan(low), operands[1], operands[0]);
  return where(raised > operands[2] || isnan(high), operands[2], raised);
}

}  // namespace sinter
