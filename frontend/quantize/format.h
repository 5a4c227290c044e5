#pragma once

#include <sinter/quantize.h>

#include <cstdint>

namespace sinter::frontend {

/// Rows are stored in runs of this many codes. With 4 bits, one mask or one shift takes 16
/// neighbours from a run's bytes, which fills a vector of any processor.
inline constexpr std::int64_t codes_in_a_run = 32;

/// The code that stands for 0.
constexpr int zero_code(const Quantization& format) {
  return 1 << (format.bits - 1);
}

constexpr std::int64_t padded_columns(const Quantization& format, std::int64_t columns) {
  const std::int64_t multiple = format.block == per_channel ? codes_in_a_run : format.block;
  return (columns + multiple - 1) / multiple * multiple;
}

constexpr std::int64_t blocks_in_a_row(const Quantization& format, std::int64_t columns) {
  return format.block == per_channel ? 1 : padded_columns(format, columns) / format.block;
}

/// Whether an input has one scale for each row or sample, which convolutions need.
constexpr bool rounds_whole_rows(const Quantization& format) {
  return format.dynamic && format.block == per_channel;
}

/// Codes [..., bytes] as signed i32 [..., padded columns].
Tensor steps_of(const Tensor& codes, const Quantization& format);

/// Throws in the name of `function`.
void check_format(const char* function, const Quantization& format, bool is_calibrated);

}  // namespace sinter::frontend
