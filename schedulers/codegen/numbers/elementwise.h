#pragma once

#include <sinter/dtype.h>

#include <vector>

#include "graph/op.h"
#include "schedulers/codegen/code.h"

namespace sinter::codegen {

/// Emits an elementwise primitive whose last operand has dtype `from` and whose result has dtype
/// `to`. A half result is rounded and no multiplication is fused with an addition, so the bits do
/// not depend on what else the kernel computes.
Value elementwise(ir::Op op, DType from, DType to, const std::vector<Value>& operands);

/// No CPU divides vectors of integers.
bool divides_faster_as_floats(const Value& a, const Value& b);
/// `a / b` for integers below 2^53, for which no rounding reaches the next whole number.
Value quotient_through_floats(const Value& a, const Value& b);

}  // namespace sinter::codegen
