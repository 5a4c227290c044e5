#pragma once

#include <sinter/tensor.h>

namespace sinter {

/// The matrix product over the last two axes; the axes before them broadcast. An operand of rank 1
/// is a row on the left and a column on the right, and that axis is dropped from the result.
SINTER_API Tensor matmul(const Operand& a, const Operand& b);

/// `x` [..., in] times the transpose of `weight` [out, in], plus `bias` [out] if it is given.
SINTER_API Tensor linear(const Operand& x, const Operand& weight, const Tensor& bias = {});

}  // namespace sinter
