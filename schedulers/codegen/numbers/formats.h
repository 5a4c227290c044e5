#pragma once

#include <sinter/dtype.h>

#include "schedulers/codegen/arithmetic.h"

/// How each dtype is held. In memory a boolean is a byte and a half is 16 bits; in registers a
/// boolean is a mask, and a half is the f32 of the same value.
namespace sinter::codegen {

Type memory_type(DType dtype);
Type register_type(DType dtype);
Value from_memory(const Value& stored, DType dtype);
Value to_memory(const Value& value, DType dtype);
/// A constant, or a scalar argument, from its bits in a u64.
Value from_bits(const Value& bits, DType dtype);

/// Rounds an f32 to the nearest value of a half type. Other types are left alone.
Value round_to(const Value& value, DType dtype);
/// Converts as `ir::Scalar::cast` does.
Value cast(const Value& value, DType from, DType to);
Value bitcast(const Value& value, DType from, DType to);

/// In SPIR-V, a u64 that holds 0, which the driver's compiler cannot know.
inline constexpr const char* hidden_zero_name = "hidden_zero";

Value is_nan(const Value& x);
Value magnitude(const Value& x);
/// `x`, with its sign flipped where `sign` has its sign bit set.
Value flip_sign(const Value& x, const Value& sign);
Value infinity_like(const Value& x);

}  // namespace sinter::codegen
