#pragma once

#include <sinter/dim.h>

#include <optional>
#include <span>

#include "graph/op.h"
#include "graph/types/scalar.h"

namespace sinter::onnx {

/// An element that depends on symbolic dimensions. A boolean is 0 or 1. Only a float has a
/// denominator, which is positive: exporters write `n // 2` as a float division and a floor.
struct Fraction {
  Dim numerator;
  Dim denominator = 1;

  bool is_constant() const { return numerator.is_constant() && denominator.is_constant(); }
};

/// Nothing for a float such as 0.1, whose products are rounded in ways that a Dim cannot follow.
std::optional<Fraction> to_fraction(ir::Scalar value);
/// `value` must be constant.
ir::Scalar to_scalar(const Fraction& value, DType dtype);

/// One element of an elementwise op whose result has `dtype`, if dimensions can express it.
std::optional<Fraction> apply(ir::Op op, DType dtype, std::span<const Fraction> operands);

}  // namespace sinter::onnx
