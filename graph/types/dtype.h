#pragma once

#include <sinter/dtype.h>

#include <array>
#include <optional>
#include <string_view>

namespace sinter::ir {

inline constexpr std::array all_dtypes{boolean, i8,  i16, i32,  i64, u8, u16,
                                       u32,     u64, f16, bf16, f32, f64};

constexpr bool is_half(DType dtype) {
  return dtype == f16 || dtype == bf16;
}
/// The type in which arithmetic on `dtype` is done before the result is rounded.
constexpr DType compute_dtype(DType dtype) {
  return is_half(dtype) ? f32 : dtype;
}

std::optional<DType> parse_dtype(std::string_view name);

}  // namespace sinter::ir
