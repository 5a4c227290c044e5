#pragma once

#include <sinter/export.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

namespace sinter {

enum class DType : std::uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128
};

inline constexpr DType boolean = DType::boolean;
inline constexpr DType i8 = DType::i8;
inline constexpr DType i16 = DType::i16;
inline constexpr DType i32 = DType::i32;
inline constexpr DType i64 = DType::i64;
inline constexpr DType u8 = DType::u8;
inline constexpr DType u16 = DType::u16;
inline constexpr DType u32 = DType::u32;
inline constexpr DType u64 = DType::u64;
inline constexpr DType f16 = DType::f16;
inline constexpr DType bf16 = DType::bf16;
inline constexpr DType f32 = DType::f32;
inline constexpr DType f64 = DType::f64;
/// Complex numbers: a real and an imaginary part, of f32 and of f64.
inline constexpr DType c64 = DType::c64;
inline constexpr DType c128 = DType::c128;

constexpr bool is_complex(DType dtype) {
  return dtype == c64 || dtype == c128;
}
/// False for a complex dtype.
constexpr bool is_floating(DType dtype) {
  return dtype >= f16 && dtype <= f64;
}
constexpr bool is_signed_integer(DType dtype) {
  return dtype >= i8 && dtype <= i64;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return dtype >= u8 && dtype <= u64;
}
constexpr bool is_integer(DType dtype) {
  return dtype >= i8 && dtype <= u64;
}

/// Bytes that one element takes. A boolean takes one, and holds 0 or 1.
constexpr std::size_t size_of(DType dtype) {
  switch (dtype) {
    case boolean:
    case i8:
    case u8: return 1;
    case i16:
    case u16:
    case f16:
    case bf16: return 2;
    case i32:
    case u32:
    case f32: return 4;
    case c128: return 16;
    default: return 8;
  }
}

/// A C++ type of real numbers or booleans that a tensor can hold.
template <class T>
concept Arithmetic = std::is_arithmetic_v<T> && sizeof(T) <= 8;

/// `std::complex` of float or double. It is told by its members, because <complex> is slow to
/// compile.
template <class T>
concept ComplexNumber =
    std::is_floating_point_v<typename T::value_type> && sizeof(T) <= 16 &&
    sizeof(T) == 2 * sizeof(typename T::value_type) && requires(T z) { z.real() + z.imag(); };

template <class T>
concept ElementValue = Arithmetic<T> || ComplexNumber<T>;

template <ElementValue T>
constexpr DType dtype_of() {
  if constexpr (ComplexNumber<T>) {
    return sizeof(T) == 8 ? c64 : c128;
  } else if constexpr (std::is_same_v<T, bool>) {
    return boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? f32 : f64;
  } else if constexpr (std::is_signed_v<T>) {
    return sizeof(T) == 1 ? i8 : sizeof(T) == 2 ? i16 : sizeof(T) == 4 ? i32 : i64;
  } else {
    return sizeof(T) == 1 ? u8 : sizeof(T) == 2 ? u16 : sizeof(T) == 4 ? u32 : u64;
  }
}

/// "bool", "i8", ..., "c128".
SINTER_API std::string to_string(DType dtype);

}  // namespace sinter
