#pragma once

#include <sinter/tensor.h>

#include <optional>

/// Operands broadcast as in NumPy, and their dtypes are promoted as in PyTorch.
namespace sinter {

/// Integers wrap; float to integer truncates and saturates, and NaN becomes 0. Complex numbers
/// do not convert to real ones: take `real` or `abs`.
SINTER_API Tensor astype(const Operand& x, DType dtype);
/// The same bits, read as another numeric dtype of the same width.
SINTER_API Tensor bitcast(const Operand& x, DType dtype);
/// The value of `x`, which differentiation treats as a constant.
SINTER_API Tensor stop_gradient(const Operand& x);

/// Integers wrap. On booleans, `add` is "or" and `multiply` is "and".
SINTER_API Tensor add(const Operand& a, const Operand& b);
SINTER_API Tensor subtract(const Operand& a, const Operand& b);
SINTER_API Tensor multiply(const Operand& a, const Operand& b);
/// True division: integers give f32.
SINTER_API Tensor divide(const Operand& a, const Operand& b);
/// Python's `//` and `%`. Integer division by zero gives 0.
SINTER_API Tensor floor_divide(const Operand& a, const Operand& b);
SINTER_API Tensor remainder(const Operand& a, const Operand& b);
/// C's `/` and `%`: the quotient is rounded towards zero. Integer division by zero gives 0.
SINTER_API Tensor trunc_divide(const Operand& a, const Operand& b);
SINTER_API Tensor fmod(const Operand& a, const Operand& b);
/// As C's `pow`. An integer to a negative integer power is truncated.
SINTER_API Tensor pow(const Operand& base, const Operand& exponent);
/// NaN if either operand is.
SINTER_API Tensor maximum(const Operand& a, const Operand& b);
SINTER_API Tensor minimum(const Operand& a, const Operand& b);
/// The same, but NaN only if both operands are.
SINTER_API Tensor fmax(const Operand& a, const Operand& b);
SINTER_API Tensor fmin(const Operand& a, const Operand& b);
/// `minimum(maximum(x, low), high)`, but at a bound the whole gradient goes to `x`. `Tensor()`
/// leaves a bound out.
SINTER_API Tensor clip(const Operand& x, const Operand& low, const Operand& high);
/// `a` where the boolean `condition` holds, and `b` elsewhere.
SINTER_API Tensor where(const Operand& condition, const Operand& a, const Operand& b);
/// `x` with `value` where the boolean `mask` holds. The result has the shape and dtype of `x`.
SINTER_API Tensor masked_fill(const Operand& x, const Operand& mask, const Operand& value);
/// `start + weight * (end - start)`, exactly `start` at a weight of 0 and `end` at 1.
SINTER_API Tensor lerp(const Operand& start, const Operand& end, const Operand& weight);

struct NanToNumOptions {
  double nan = 0;
  /// The dtype's greatest and least finite values if not given.
  std::optional<double> positive_infinity = std::nullopt;
  std::optional<double> negative_infinity = std::nullopt;
};
SINTER_API Tensor nan_to_num(const Operand& x, const NanToNumOptions& options = {});

/// These keep the dtype, but for `abs` of complex numbers.
SINTER_API Tensor positive(const Operand& x);
SINTER_API Tensor negative(const Operand& x);
SINTER_API Tensor abs(const Operand& x);
SINTER_API Tensor square(const Operand& x);
/// -1, 0 or 1; NaN for NaN. For complex numbers it is `x / abs(x)`, and 0 at 0.
SINTER_API Tensor sign(const Operand& x);
SINTER_API Tensor floor(const Operand& x);
SINTER_API Tensor ceil(const Operand& x);
SINTER_API Tensor trunc(const Operand& x);
/// Ties go to the even neighbour.
SINTER_API Tensor round(const Operand& x);

/// These give f32 for integers and booleans.
SINTER_API Tensor reciprocal(const Operand& x);
SINTER_API Tensor sqrt(const Operand& x);
/// `1 / sqrt(x)`.
SINTER_API Tensor rsqrt(const Operand& x);
SINTER_API Tensor cbrt(const Operand& x);
SINTER_API Tensor exp(const Operand& x);
SINTER_API Tensor exp2(const Operand& x);
SINTER_API Tensor expm1(const Operand& x);
SINTER_API Tensor log(const Operand& x);
SINTER_API Tensor log2(const Operand& x);
SINTER_API Tensor log10(const Operand& x);
SINTER_API Tensor log1p(const Operand& x);
SINTER_API Tensor sin(const Operand& x);
SINTER_API Tensor cos(const Operand& x);
SINTER_API Tensor tan(const Operand& x);
SINTER_API Tensor asin(const Operand& x);
SINTER_API Tensor acos(const Operand& x);
SINTER_API Tensor atan(const Operand& x);
/// The angle of the point (x, y), from -pi to pi.
SINTER_API Tensor atan2(const Operand& y, const Operand& x);
SINTER_API Tensor sinh(const Operand& x);
SINTER_API Tensor cosh(const Operand& x);
SINTER_API Tensor tanh(const Operand& x);
SINTER_API Tensor asinh(const Operand& x);
SINTER_API Tensor acosh(const Operand& x);
SINTER_API Tensor atanh(const Operand& x);
SINTER_API Tensor erf(const Operand& x);
/// `1 - erf(x)`, accurate also where that is tiny.
SINTER_API Tensor erfc(const Operand& x);
/// The inverse of `erf`.
SINTER_API Tensor erfinv(const Operand& x);
/// `log(x / (1 - x))`, the inverse of `sigmoid`.
SINTER_API Tensor logit(const Operand& x);
/// `x * log(y)`, but 0 where `x` is 0 and `y` is not NaN.
SINTER_API Tensor xlogy(const Operand& x, const Operand& y);
/// `log(exp(a) + exp(b))` and `sqrt(a * a + b * b)`, without overflow or underflow.
SINTER_API Tensor logaddexp(const Operand& a, const Operand& b);
SINTER_API Tensor hypot(const Operand& a, const Operand& b);
/// `x` with the sign bit of `sign`.
SINTER_API Tensor copysign(const Operand& x, const Operand& sign);
/// The neighbour of `x` in its dtype, on the side of `towards`. The gradient is that of `x`.
SINTER_API Tensor nextafter(const Operand& x, const Operand& towards);

/// These give booleans. NaN is unequal to everything, itself included.
SINTER_API Tensor equal(const Operand& a, const Operand& b);
SINTER_API Tensor not_equal(const Operand& a, const Operand& b);
SINTER_API Tensor less(const Operand& a, const Operand& b);
SINTER_API Tensor less_equal(const Operand& a, const Operand& b);
SINTER_API Tensor greater(const Operand& a, const Operand& b);
SINTER_API Tensor greater_equal(const Operand& a, const Operand& b);
SINTER_API Tensor isnan(const Operand& x);
SINTER_API Tensor isinf(const Operand& x);
SINTER_API Tensor isfinite(const Operand& x);
/// Whether the sign bit is set, as it is for -0.
SINTER_API Tensor signbit(const Operand& x);

struct CloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  /// Whether NaN is close to NaN.
  bool equal_nan = false;
};
/// `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself.
SINTER_API Tensor isclose(const Operand& a, const Operand& b, const CloseOptions& options = {});
/// One boolean, which `item<bool>()` reads: whether all elements are close.
SINTER_API Tensor allclose(const Operand& a, const Operand& b, const CloseOptions& options = {});
/// One boolean: whether the shapes and all elements are equal.
SINTER_API Tensor array_equal(const Operand& a, const Operand& b);

/// These give booleans, and take anything but zero as true.
SINTER_API Tensor logical_not(const Operand& x);
SINTER_API Tensor logical_and(const Operand& a, const Operand& b);
SINTER_API Tensor logical_or(const Operand& a, const Operand& b);
SINTER_API Tensor logical_xor(const Operand& a, const Operand& b);

/// For integers and booleans.
SINTER_API Tensor bitwise_not(const Operand& x);
SINTER_API Tensor bitwise_and(const Operand& a, const Operand& b);
SINTER_API Tensor bitwise_or(const Operand& a, const Operand& b);
SINTER_API Tensor bitwise_xor(const Operand& a, const Operand& b);
/// For integers. A count outside the width shifts every bit out; `right_shift` keeps the sign.
SINTER_API Tensor left_shift(const Operand& x, const Operand& count);
SINTER_API Tensor right_shift(const Operand& x, const Operand& count);

/// The array API standard's names for `bitwise_not` and the shifts.
SINTER_API Tensor bitwise_invert(const Operand& x);
SINTER_API Tensor bitwise_left_shift(const Operand& x, const Operand& count);
SINTER_API Tensor bitwise_right_shift(const Operand& x, const Operand& count);

}  // namespace sinter
