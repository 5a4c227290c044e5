#pragma once

#include <sinter/quantize.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace sinter::frontend {

/// Rows are stored in runs of this many codes. With 4 bits, one mask or one shift takes 16
/// neighbours from a run's bytes, which fills a vector of any processor.
inline constexpr std::int64_t codes_in_a_run = 32;

inline constexpr std::int64_t columns_in_a_group = 256;

/// The tensors of a matrix that have a row for each of its own, under the names that files give
/// them.
inline constexpr std::array<std::pair<const char*, Tensor QuantizedMatrix::Parts::*>, 5> row_parts{
    {{"codes", &QuantizedMatrix::Parts::codes},
     {"scales", &QuantizedMatrix::Parts::scales},
     {"offsets", &QuantizedMatrix::Parts::offsets},
     {"group_scales", &QuantizedMatrix::Parts::group_scales},
     {"group_offsets", &QuantizedMatrix::Parts::group_offsets}}};

/// `parts`, with `change` applied to each of those that it has.
QuantizedMatrix::Parts with_rows(QuantizedMatrix::Parts parts, const auto& change) {
  for (const auto& [name, part] : row_parts) {
    if ((parts.*part).is_defined()) parts.*part = change(parts.*part);
  }
  return parts;
}

/// The code that stands for 0.
constexpr int zero_code(const Quantization& format) {
  return 1 << (format.width() - 1);
}

/// Whether its codes are whole numbers that a processor's byte products take.
constexpr bool has_byte_steps(const Quantization& format) {
  return format.width() > 2 && format.scaling != Scaling::power_of_two &&
         (format.coding == Coding::symmetric || format.coding == Coding::offset);
}

/// Whether it is one of those that the named operations and version 1 of the files describe.
constexpr bool is_plain(const Quantization& format) {
  return (format.bits == 8 || format.bits == 4) && format.coding == Coding::symmetric &&
         format.scaling == Scaling::floating &&
         (format.block == per_channel || format.block >= codes_in_a_run);
}

constexpr std::int64_t padded_columns(const Quantization& format, std::int64_t columns) {
  const std::int64_t multiple =
      std::max({format.block, format.width() == 2 ? 2 * codes_in_a_run : codes_in_a_run,
                format.scaling == Scaling::grouped ? columns_in_a_group : 1});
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

/// The reverse, for codes [rows, padded columns] as they are stored.
Tensor packed_codes(const Tensor& codes, const Quantization& format);

/// What the rows of `parts` stand for, as [..., padded columns], before any input scales.
Tensor expanded(const QuantizedMatrix::Parts& parts, DType dtype);
/// The scales or offsets [..., blocks], from how they are stored.
Tensor block_factors(const Tensor& each, const Tensor& groups, Scaling scaling, DType dtype);

/// Throws in the name of `function`.
void check_format(const char* function, const Quantization& format, bool is_calibrated);

}  // namespace sinter::frontend
