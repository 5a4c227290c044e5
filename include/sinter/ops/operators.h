#pragma once

#include <sinter/tensor.h>

/// Operators mean what they do in NumPy: `/` is `divide`, `%` is `remainder`, and comparisons give
/// tensors of booleans. `!`, `&&` and `||` are the `logical_` functions.
namespace sinter {

SINTER_API Tensor operator-(const Operand& x);
SINTER_API Tensor operator~(const Operand& x);
SINTER_API Tensor operator!(const Operand& x);

SINTER_API Tensor operator+(const Operand& a, const Operand& b);
SINTER_API Tensor operator-(const Operand& a, const Operand& b);
SINTER_API Tensor operator*(const Operand& a, const Operand& b);
SINTER_API Tensor operator/(const Operand& a, const Operand& b);
SINTER_API Tensor operator%(const Operand& a, const Operand& b);
SINTER_API Tensor operator&(const Operand& a, const Operand& b);
SINTER_API Tensor operator|(const Operand& a, const Operand& b);
SINTER_API Tensor operator^(const Operand& a, const Operand& b);
SINTER_API Tensor operator<<(const Operand& a, const Operand& b);
SINTER_API Tensor operator>>(const Operand& a, const Operand& b);
SINTER_API Tensor operator==(const Operand& a, const Operand& b);
SINTER_API Tensor operator!=(const Operand& a, const Operand& b);
SINTER_API Tensor operator<(const Operand& a, const Operand& b);
SINTER_API Tensor operator<=(const Operand& a, const Operand& b);
SINTER_API Tensor operator>(const Operand& a, const Operand& b);
SINTER_API Tensor operator>=(const Operand& a, const Operand& b);
SINTER_API Tensor operator&&(const Operand& a, const Operand& b);
SINTER_API Tensor operator||(const Operand& a, const Operand& b);

/// `a += b` rebinds the handle `a`; other handles keep the old value. The result has the shape and
/// dtype of `a`. It throws if `b` would widen that shape, or change the kind of that dtype.
SINTER_API Tensor& operator+=(Tensor& a, const Operand& b);
SINTER_API Tensor& operator-=(Tensor& a, const Operand& b);
SINTER_API Tensor& operator*=(Tensor& a, const Operand& b);
SINTER_API Tensor& operator/=(Tensor& a, const Operand& b);
SINTER_API Tensor& operator%=(Tensor& a, const Operand& b);
SINTER_API Tensor& operator&=(Tensor& a, const Operand& b);
SINTER_API Tensor& operator|=(Tensor& a, const Operand& b);
SINTER_API Tensor& operator^=(Tensor& a, const Operand& b);
SINTER_API Tensor& operator<<=(Tensor& a, const Operand& b);
SINTER_API Tensor& operator>>=(Tensor& a, const Operand& b);

}  // namespace sinter
