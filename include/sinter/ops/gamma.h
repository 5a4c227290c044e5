#pragma once

#include <sinter/tensor.h>

/// These give f32 for integers and booleans.
namespace sinter {

/// The logarithm of the magnitude of the gamma function: +inf at 0 and at the negative integers.
SINTER_API Tensor lgamma(const Operand& x);
/// The derivative of `lgamma`: -inf at +0, +inf at -0, and NaN at the negative integers.
SINTER_API Tensor digamma(const Operand& x);

}  // namespace sinter
