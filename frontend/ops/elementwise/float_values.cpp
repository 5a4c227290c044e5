#include <sinter/ops.h>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/ops/support/real_functions.h"
#include "graph/types/dtype.h"

namespace sinter {
namespace {

using namespace frontend;

/// The bits of a float as a signed integer.
Tensor bits_of(const Tensor& x) {
  const std::size_t bytes = size_of(x.dtype());
  return bitcast(stop_gradient(x), bytes == 8 ? i64 : bytes == 4 ? i32 : i16);
}

}  // namespace

Tensor fmax(const Operand& a, const Operand& b) {
  const OpCall call("fmax", a);
  return maximum(where(isnan(a), b, a), where(isnan(b), a, b));
}

Tensor fmin(const Operand& a, const Operand& b) {
  const OpCall call("fmin", a);
  return minimum(where(isnan(a), b, a), where(isnan(b), a, b));
}

Tensor masked_fill(const Operand& x, const Operand& mask, const Operand& value) {
  const OpCall call("masked_fill", x);
  if (mask.dtype() != boolean) refuse("expected a boolean mask, got {}", type_of(mask));
  return where(broadcast(mask, x.shape(), "a mask"),
               broadcast(as_dtype(value, x.dtype()), x.shape(), "a value"), x);
}

Tensor lerp(const Operand& start, const Operand& end, const Operand& weight) {
  const auto body = [](const Tensor& from, const Tensor& to, const Tensor& share) {
    return where(real(share) < 0.5, from + share * (to - from), to - (to - from) * (1 - share));
  };
  if (!is_complex(result_dtype({start, end, weight})))
    return real_function("lerp", body, start, end, weight);
  const OpCall call("lerp", start);
  return body(start, end, weight);
}

Tensor nan_to_num(const Operand& x, const NanToNumOptions& options) {
  const OpCall call("nan_to_num", x);
  if (is_complex(x.dtype()))
    return complex(nan_to_num(real(x), options), nan_to_num(imag(x), options));
  if (!is_floating(x.dtype())) return x;
  const FloatInfo limits = finfo(x.dtype());
  return where(isnan(x), options.nan,
               where(x == infinity, options.positive_infinity.value_or(limits.max),
                     where(x == -infinity, options.negative_infinity.value_or(limits.min), x)));
}

Tensor positive(const Operand& x) {
  return x;
}

Tensor signbit(const Operand& x) {
  const OpCall call("signbit", x);
  expect_real(x.dtype());
  if (is_floating(x.dtype())) return bits_of(x) < 0;
  return is_signed_integer(x.dtype()) ? x < 0 : zeros_like(x, boolean);
}

Tensor copysign(const Operand& x, const Operand& sign) {
  const OpCall call("copysign", x);
  const Tensor value = as_result(x, floating_result_dtype({x, sign}));
  return where(signbit(value) != signbit(sign), -value, value);
}

Tensor nextafter(const Operand& x, const Operand& towards) {
  const OpCall call("nextafter", x);
  const DType dtype = floating_result_dtype({x, towards});
  const Tensor from = as_dtype(x, dtype);
  const Tensor to = stop_gradient(as_dtype(towards, dtype));
  const Tensor bits = bits_of(from);
  const Tensor stepped = bitcast(where((from < to) == (from > 0), bits + 1, bits - 1), dtype);
  const Tensor least = copysign(as_dtype(Operand(finfo(dtype).smallest_subnormal), dtype), to);
  return corrected(from, where(isnan(from) | isnan(to), not_a_number,
                               where(from == to, to, where(from == 0, least, stepped))));
}

Tensor isclose(const Operand& a, const Operand& b, const CloseOptions& options) {
  const OpCall call("isclose", a);
  const DType dtype =
      ir::is_inexact(result_dtype({a, b})) ? ir::compute_dtype(result_dtype({a, b})) : f64;
  const Tensor x = as_dtype(a, dtype);
  const Tensor y = as_dtype(b, dtype);
  const Tensor close =
      (x == y) | (isfinite(x) & isfinite(y) & (abs(x - y) <= options.atol + options.rtol * abs(y)));
  return options.equal_nan ? close | (isnan(x) & isnan(y)) : close;
}

Tensor allclose(const Operand& a, const Operand& b, const CloseOptions& options) {
  const OpCall call("allclose", a);
  return all(isclose(a, b, options));
}

Tensor array_equal(const Operand& a, const Operand& b) {
  const OpCall call("array_equal", a);
  if (a.shape() == b.shape()) return all(a == b);
  if (a.rank() == b.rank() && !(a.shape().is_constant() && b.shape().is_constant())) {
    refuse("cannot tell whether {} and {} are one shape", a.shape(), b.shape());
  }
  return literal(ir::Scalar::of(false));
}

Tensor bitwise_invert(const Operand& x) {
  return bitwise_not(x);
}

Tensor bitwise_left_shift(const Operand& x, const Operand& count) {
  return left_shift(x, count);
}

Tensor bitwise_right_shift(const Operand& x, const Operand& count) {
  return right_shift(x, count);
}

}  // namespace sinter
