#pragma once

#include <sinter/dtype.h>

#include <array>
#include <optional>
#include <string_view>

namespace sinter::ir {

inline constexpr std::array all_dtypes{boolean, i8,  i16,  i32, i64, u8,  u16, u32,
                                       u64,     f16, bf16, f32, f64, c64, c128};

constexpr bool is_half(DType dtype) {
  return dtype == f16 || dtype == bf16;
}
/// The type in which arithmetic on `dtype` is done before the result is rounded.
constexpr DType compute_dtype(DType dtype) {
  return is_half(dtype) ? f32 : dtype;
}

/// Floating or complex: what has derivatives.
constexpr bool is_inexact(DType dtype) {
  return is_floating(dtype) || is_complex(dtype);
}
/// That of the real and the imaginary part. A real dtype is its own.
constexpr DType part_dtype(DType dtype) {
  return dtype == c64 ? f32 : dtype == c128 ? f64 : dtype;
}
/// The complex dtype that holds a floating or complex one.
constexpr DType complex_dtype(DType dtype) {
  return part_dtype(dtype) == f64 ? c128 : c64;
}

std::optional<DType> parse_dtype(std::string_view name);

}  // namespace sinter::ir
