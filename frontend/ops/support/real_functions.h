#pragma once

#include <sinter/ops.h>

#include <limits>

#include "frontend/core/record.h"
#include "frontend/ops/support/promotion.h"

/// Elementwise functions of several steps. A `where` keeps a NaN out of the gradient only if the
/// branch that is not taken never sees the bad value, so operands are chosen as well as results.
namespace sinter::frontend {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Computes `body` in f32 or f64, and rounds once.
template <class Body, class... Others>
Tensor real_function(const char* name, const Body& body, const Operand& x,
                     const Others&... others) {
  const OpCall call(name, x);
  const DType dtype = floating_result_dtype({x, others...});
  expect_real(dtype);
  const DType wide = dtype == f64 ? f64 : f32;
  return as_result(body(as_result(x, wide), as_result(others, wide)...), dtype);
}

/// `abs`, with a slope of 1 at 0.
inline Tensor folded(const Tensor& x) {
  return where(x < 0, -x, x);
}

/// The odd function that is `positive_half` from 0 up.
template <class Half>
Tensor odd(const Tensor& x, const Half& positive_half) {
  const Tensor y = positive_half(folded(x));
  return where(x < 0, -y, y);
}

/// `value`, with the derivatives of `x`, which is close to it.
inline Tensor corrected(const Tensor& x, const Tensor& value) {
  const Tensor fixed = stop_gradient(x);
  return stop_gradient(value) - where(isfinite(fixed), fixed - x, 0);
}

}  // namespace sinter::frontend
