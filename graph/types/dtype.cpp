#include "graph/types/dtype.h"

namespace sinter {

std::string to_string(DType dtype) {
  static constexpr std::array names{"bool", "i8",  "i16",  "i32", "i64", "u8",  "u16", "u32",
                                    "u64",  "f16", "bf16", "f32", "f64", "c64", "c128"};
  const auto index = static_cast<std::size_t>(dtype);
  return index < names.size() ? names[index] : "invalid dtype";
}

std::optional<DType> ir::parse_dtype(std::string_view name) {
  for (const DType dtype : all_dtypes) {
    if (to_string(dtype) == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace sinter
