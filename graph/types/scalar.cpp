#include "graph/types/scalar.h"

#include <bit>
#include <cmath>
#include <limits>

#include "graph/support/fail.h"
#include "graph/types/dtype.h"

namespace sinter::ir {
namespace {

int width(DType dtype) {
  return static_cast<int>(size_of(dtype)) * 8;
}
std::uint64_t all_ones(DType dtype) {
  return ~std::uint64_t{0} >> (64 - width(dtype));
}

Scalar saturate(double value, DType target) {
  if (std::isnan(value)) return {target, 0};
  const bool is_signed = is_signed_integer(target);
  const double limit = std::ldexp(1.0, width(target) - (is_signed ? 1 : 0));
  if (value >= limit) return Scalar::highest(target);
  if (value <= (is_signed ? -limit : 0.0)) return Scalar::lowest(target);
  const auto bits = is_signed ? static_cast<std::uint64_t>(static_cast<std::int64_t>(value))
                              : static_cast<std::uint64_t>(value);
  return {target, bits & all_ones(target)};
}

template <class T>
Scalar round_to_float(T value, DType target) {
  if (target == f64) return Scalar::of(static_cast<double>(value));
  const auto single = static_cast<float>(value);
  if (target == f32) return Scalar::of(single);
  return {target, target == f16 ? float_to_f16(single) : float_to_bf16(single)};
}

}  // namespace

float bf16_to_float(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

std::uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::isnan(value)) return static_cast<std::uint16_t>(bits >> 16 | 0x40);
  return static_cast<std::uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

float f16_to_float(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  float magnitude = 0;
  if (exponent == 31) {
    magnitude = fraction == 0 ? std::numeric_limits<float>::infinity()
                              : std::numeric_limits<float>::quiet_NaN();
  } else if (exponent == 0) {
    magnitude = std::ldexp(static_cast<float>(fraction), -24);
  } else {
    magnitude = std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

std::uint16_t float_to_f16(float value) {
  const std::uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  std::uint32_t result = 0;
  if (std::isnan(value)) {
    result = 0x7e00;
  } else if (magnitude >= 65520.0F) {
    result = 0x7c00;
  } else if (magnitude < 0x1p-14F) {
    result = static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  } else {
    const std::uint32_t rebiased = std::bit_cast<std::uint32_t>(magnitude) - (112U << 23);
    result = (rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13;
  }
  return static_cast<std::uint16_t>(sign | result);
}

Scalar Scalar::lowest(DType dtype) {
  if (is_complex(dtype)) return lowest(part_dtype(dtype)).cast(dtype);
  if (is_floating(dtype)) return round_to_float(-std::numeric_limits<double>::infinity(), dtype);
  return {dtype, is_signed_integer(dtype) ? all_ones(dtype) / 2 + 1 : 0};
}

Scalar Scalar::highest(DType dtype) {
  if (is_complex(dtype)) return highest(part_dtype(dtype)).cast(dtype);
  if (is_floating(dtype)) return round_to_float(std::numeric_limits<double>::infinity(), dtype);
  if (dtype == boolean) return {dtype, 1};
  return {dtype, is_signed_integer(dtype) ? all_ones(dtype) / 2 : all_ones(dtype)};
}

double Scalar::to_double() const {
  switch (part_dtype(dtype)) {
    case f16: return f16_to_float(static_cast<std::uint16_t>(bits));
    case bf16: return bf16_to_float(static_cast<std::uint16_t>(bits));
    case f32: return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case f64: return std::bit_cast<double>(bits);
    case u64: return static_cast<double>(bits);
    default: return static_cast<double>(to_int64());
  }
}

std::int64_t Scalar::to_int64() const {
  if (is_inexact(dtype)) return static_cast<std::int64_t>(saturate(to_double(), i64).bits);
  const int spare = is_signed_integer(dtype) ? 64 - width(dtype) : 0;
  return static_cast<std::int64_t>(bits << spare) >> spare;
}

Scalar Scalar::cast(DType target) const {
  if (target == dtype) return *this;
  if (is_complex(dtype) || is_complex(target))
    return {target, Scalar{part_dtype(dtype), bits}.cast(part_dtype(target)).bits};
  if (target == boolean) return of(is_floating(dtype) ? to_double() != 0 : bits != 0);
  if (is_floating(dtype)) {
    return is_floating(target) ? round_to_float(to_double(), target)
                               : saturate(to_double(), target);
  }
  if (is_floating(target)) {
    return dtype == u64 ? round_to_float(bits, target) : round_to_float(to_int64(), target);
  }
  return {target, static_cast<std::uint64_t>(to_int64()) & all_ones(target)};
}

void fail_not_real(DType dtype) {
  fail("expected real numbers, got {}; take real, abs or view_as_real of them", dtype);
}

void convert_elements(const void* source, DType from, void* destination, DType to,
                      std::size_t count) {
  if (is_complex(from) && is_complex(to))
    return convert_elements(source, part_dtype(from), destination, part_dtype(to), 2 * count);
  for (std::size_t i = 0; i < count; ++i) {
    Scalar value = Scalar::load(from, static_cast<const std::byte*>(source) + i * size_of(from));
    // Kernels rely on a boolean being 0 or 1.
    if (from == boolean) value = Scalar::of(value.bits != 0);
    value.cast(to).store(static_cast<std::byte*>(destination) + i * size_of(to));
  }
}

}  // namespace sinter::ir
