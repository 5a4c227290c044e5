#pragma once

#include "schedulers/codegen/arithmetic.h"

/// Math functions on f32 vectors, within 4 ulp and right for NaN, infinities, signed zeros and
/// subnormals. Halide's own are wrong at the edges, or call libm for each lane.
namespace sinter::codegen::math {

Value exp(const Value& x);
/// For f32 that is not much above 0, such as a score less the greatest. It gives 0 in place of
/// nearly all subnormals.
Value exp_of_weight(const Value& x);
Value expm1(const Value& x);
Value log(const Value& x);
Value log1p(const Value& x);
Value tanh(const Value& x);
Value erf(const Value& x);
/// From a bf16 to the nearest one, on a GPU that `has_bf16_instructions`.
Value erf_of_bf16(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value power(const Value& x, const Value& y);
Value atan2(const Value& y, const Value& x);

Value divide(const Value& a, const Value& b);
/// For f32 and f64: "sqrt", "floor" or "ceil", and rounding to even.
Value exact(const std::string& function, const Value& x);
Value round(const Value& x);
/// A function of the platform's math library, called on each lane in f64. Vulkan and expressions
/// have none, and get ours.
Value library(const std::string& function, const std::vector<Value>& arguments);

}  // namespace sinter::codegen::math
