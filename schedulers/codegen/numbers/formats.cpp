#include "schedulers/codegen/numbers/formats.h"

#include <cmath>
#include <limits>

#include "graph/types/dtype.h"
#include "schedulers/codegen/numbers/bf16_pairs.h"

namespace sinter::codegen {
namespace {

using Halide::Float;
using Halide::Int;
using Halide::UInt;

/// The difference of the exponent biases of f32 and f16, in place in an f32.
constexpr int f16_rebias = 112 << 23;

Value sign_bit_of(const Value& x) {
  const Value bits = bits_of(x);
  return bits & (bits.constant(1) << (x.type().bits() - 1));
}

/// The same bits, in lanes of another width.
Value regrouped(const Value& x, int bits) {
  const Type type = UInt(bits, x.lanes() * x.type().bits() / bits);
  return x.code().let(Halide::Internal::Reinterpret::make(type, x.expr()));
}

Value widen_f16(const Value& stored) {
  const Value bits = convert(stored, UInt(32));
  const Value shifted = (bits & 0x7fff) << 13;
  if (stored.code().dialect() == Dialect::ptx) {
    const Value wide =
        inline_ptx(".reg .b16 h; cvt.u16.u32 h, $1; cvt.f32.f16 $0, h;", Float(32), {bits});
    // The instruction makes every NaN the same, and a bitcast would show that.
    const Value nan = shifted | 0x7f800000 | ((bits & 0x8000) << 16);
    return select(is_nan(wide), reinterpret(nan, Float(32)), wide);
  }
  const Value subnormal = bits_of(convert(reinterpret(bits & 0x3ff, Int(32)), Float(32)) * 0x1p-24);
  const Value finite = select(shifted < (0x400 << 13), subnormal, shifted + f16_rebias);
  const Value result = select(shifted < (0x7c00 << 13), finite, shifted | 0x7f800000);
  return reinterpret(result | ((bits & 0x8000) << 16), Float(32));
}

/// Only a value that is rounded already gets here.
Value narrow_f16(const Value& x) {
  const Value sign = sign_bit_of(x) >> 16;
  const Value bits = bits_of(magnitude(x));
  const Value nan = (bits >> 13) & 0x7fff;
  if (x.code().dialect() == Dialect::ptx) {
    const Value number =
        inline_ptx(".reg .b16 h; cvt.rn.f16.f32 h, $1; cvt.u32.u16 $0, h;", UInt(32), {x});
    return convert(select(is_nan(x), nan | sign, number), UInt(16));
  }
  // Adding 0.5 leaves a unit in the last place of 2^-24, which is that of an f16 subnormal.
  const Value subnormal = bits_of(magnitude(x) + 0.5) - 0x3f000000;
  const Value finite = select(bits < (113 << 23), subnormal, (bits - f16_rebias) >> 13);
  return convert(select(bits < 0x7f800000, finite, nan) | sign, UInt(16));
}

Value round_to_f16(const Value& x) {
  if (x.code().dialect() == Dialect::ptx)
    return inline_ptx(".reg .b16 h; cvt.rn.f16.f32 h, $1; cvt.f32.f16 $0, h;", Float(32), {x});
  // A sum with 2^13 times a value's power of two has the last place of an f16.
  const Value power = bits_of(x) & 0x7f800000;
  const Value shift = reinterpret(
      min(max(power, power.constant(113 << 23)), power.constant(143 << 23)) + (13 << 23),
      Float(32));
  const Value rounded = (magnitude(x) + shift) - shift;
  // What is too large for an f16 overflows on the way.
  return flip_sign((rounded * 0x1p112) * 0x1p-112, x);
}

Value round_to_bf16(const Value& x) {
  if (has_pairs(x)) {
    return from_pairs(map_pairs(x.lanes(), [&](int lane) {
      return inline_ptx("cvt.rn.bf16x2.f32 $0, $1, $2;", UInt(32),
                        {lanes_of(x, lane + 1), lanes_of(x, lane)});
    }));
  }
  // A pair whose lower half is 0 is the f32 of its upper half.
  if (x.code().has_bf16_instructions())
    return inline_ptx("cvt.rn.bf16x2.f32 $0, $1, 0f00000000;", Float(32), {x});
  const Value bits = bits_of(x);
  const Value rounded = select(is_nan(x), bits | 0x400000, bits + 0x7fff + ((bits >> 16) & 1));
  return reinterpret(rounded & 0xffff0000, Float(32));
}

Value saturate(const Value& x, Type integer) {
  const double limit = std::ldexp(1.0, integer.bits() - (integer.is_int() ? 1 : 0));
  if (integer.bits() < 32) {
    // The bounds are floats too, and 0 is the lowest of an unsigned type.
    const Value low = x.constant(integer.is_int() ? -limit : 0);
    const bool max_drops_nan = integer.is_uint() && x.code().dialect() == Dialect::cpu;
    const Value number = max_drops_nan ? x : select(is_nan(x), x.constant(0), x);
    return convert(convert(min(max(number, low), x.constant(limit - 1)), Int(32)), integer);
  }
  const Value highest(x.code(), integer.max());
  const Value is_too_high = x >= limit;
  const Value in_range = max(select(is_too_high | is_nan(x), x.constant(0), x),
                             x.constant(integer.is_int() ? -limit : 0));
  return select(is_too_high, highest, convert(in_range, integer));
}

/// Between f32 and f64. Halide lets a CPU's compiler take that conversion to be finite, and its
/// zeros to have either sign, so it serves only for the magnitude of a finite result.
Value with_other_width(const Value& x, Type real) {
  const Value size = magnitude(convert(x, real));
  const Value overflow = real.bits() == 32 ? x.constant(0x1.ffffffp127) : infinity_like(x);
  const Value not_finite = select(
      is_nan(x), size.constant(std::numeric_limits<double>::quiet_NaN()), infinity_like(size));
  const Value sign = convert(bits_of(x) >> (x.type().bits() - 1), UInt(real.bits()));
  return flip_sign(select(magnitude(x) < overflow, size, not_finite), sign << (real.bits() - 1));
}

/// Once Mesa has folded a float to 0, it takes its product with infinity for 0, and a quotient by
/// it for undefined. So it must not see through an integer that becomes a float.
Value hidden(const Value& integer) {
  if (integer.code().dialect() != Dialect::spirv) return integer;
  return integer |
         convert(integer.code().variable(hidden_zero_name, UInt(64)), integer.type().element_of());
}

}  // namespace

Type memory_type(DType dtype) {
  const int bits = 8 * static_cast<int>(size_of(dtype));
  if (dtype == f32 || dtype == f64) return Float(bits);
  return is_signed_integer(dtype) ? Int(bits) : UInt(bits);
}

Type register_type(DType dtype) {
  return dtype == boolean ? Halide::Bool() : memory_type(ir::compute_dtype(dtype));
}

Value from_memory(const Value& stored, DType dtype) {
  switch (dtype) {
    case boolean: return stored > 0;
    case f16: return widen_f16(stored);
    case bf16:
      if (has_pairs(stored)) return from_pairs(regrouped(stored, 32));
      return reinterpret(convert(stored, UInt(32)) << 16, Float(32));
    default: return stored;
  }
}

Value to_memory(const Value& value, DType dtype) {
  switch (dtype) {
    case boolean: return convert(value, UInt(8));
    case f16: return narrow_f16(value);
    case bf16:
      return has_pairs(value) ? regrouped(to_pairs(value), 16)
                              : convert(bits_of(value) >> 16, UInt(16));
    default: return value;
  }
}

Value from_bits(const Value& bits, DType dtype) {
  const Type stored = memory_type(dtype);
  return from_memory(reinterpret(convert(bits, UInt(stored.bits())), stored), dtype);
}

Value round_to(const Value& value, DType dtype) {
  if (dtype == f16) return round_to_f16(value);
  return dtype == bf16 ? round_to_bf16(value) : value;
}

Value cast(const Value& value, DType from, DType to) {
  if (from == to) return value;
  if (to == boolean) return ~equal(value, 0);
  if (is_floating(from) && is_integer(to)) return saturate(value, register_type(to));
  if (is_floating(from) && (from == f64 || to == f64) && !value.code().is_gpu())
    return round_to(with_other_width(value, register_type(to)), to);
  const Value number = from == boolean ? convert(value, Int(32)) : value;
  const bool becomes_float = !is_floating(from) && is_floating(to);
  return round_to(convert(becomes_float ? hidden(number) : number, register_type(to)), to);
}

Value bitcast(const Value& value, DType from, DType to) {
  const Value stored = to_memory(value, from);
  const bool becomes_float = !is_floating(from) && is_floating(to);
  return from_memory(reinterpret(becomes_float ? hidden(stored) : stored, memory_type(to)), to);
}

Value is_nan(const Value& x) {
  return ~equal(x, x);
}

Value magnitude(const Value& x) {
  const Value bits = bits_of(x);
  return reinterpret(bits & (~bits.constant(0) >> 1), x.type());
}

Value flip_sign(const Value& x, const Value& sign) {
  return reinterpret(bits_of(x) ^ sign_bit_of(sign), x.type());
}

Value infinity_like(const Value& x) {
  return x.constant(std::numeric_limits<double>::infinity());
}

}  // namespace sinter::codegen
