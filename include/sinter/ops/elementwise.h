#pragma once

#include <sinter/tensor.h>

/// Operands broadcast as in NumPy, and their dtypes are promoted as in PyTorch.
namespace sinter {

/// Integers wrap; float to integer truncates and saturates, and NaN becomes 0.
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
/// `minimum(maximum(x, low), high)`, but at a bound the whole gradient goes to `x`.
SINTER_API Tensor clip(const Operand& x, const Operand& low, const Operand& high);
/// `a` where the boolean `condition` holds, and `b` elsewhere.
SINTER_API Tensor where(const Operand& condition, const Operand& a, const Operand& b);

/// These keep the dtype.
SINTER_API Tensor negative(const Operand& x);
SINTER_API Tensor abs(const Operand& x);
SINTER_API Tensor square(const Operand& x);
/// -1, 0 or 1; NaN for NaN.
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
SINTER_API Tensor exp(const Operand& x);
SINTER_API Tensor expm1(const Operand& x);
SINTER_API Tensor log(const Operand& x);
SINTER_API Tensor log1p(const Operand& x);
SINTER_API Tensor tanh(const Operand& x);
SINTER_API Tensor erf(const Operand& x);
SINTER_API Tensor sin(const Operand& x);
SINTER_API Tensor cos(const Operand& x);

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

}  // namespace sinter
