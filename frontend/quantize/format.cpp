#include "frontend/quantize/format.h"

#include <sinter/ops.h>

#include <bit>
#include <limits>

#include "frontend/nn/modules.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/quantize/gguf_blocks.h"

namespace sinter {
namespace {

using namespace frontend;

constexpr std::int64_t run_bytes = 16;

constexpr auto own_formats = std::to_array<std::pair<std::string_view, Quantization>>({
    {"int8", {8, 32}},
    {"int4", {4, 32}},
    {"int2", {2, 16, false, Coding::offset}},
    {"uint4", {4, 32, false, Coding::offset}},
    {"fp8", {8, per_channel, false, Coding::e4m3}},
    {"fp8_e5m2", {8, per_channel, false, Coding::e5m2}},
});

/// A small float is an f16 with its sign moved, and a smaller exponent.
Tensor small_floats(const Tensor& codes, Coding coding) {
  const auto as_half = [](const Tensor& bits) {
    return astype(bitcast(astype(bits, u16), f16), f32);
  };
  if (coding == Coding::e5m2) return as_half(codes << 8);
  if (coding == Coding::e2m1) return as_half((codes & 8) << 12 | (codes & 7) << 9) * 0x1p14F;
  const Tensor size = codes & 127;
  return as_half((codes & 128) << 8 | where(size == 127, 255, size) << 7) * 0x1p8F;
}

/// `values` [..., count], each of whose equal parts is combined with one of `factors`.
Tensor by_block(const Tensor& values, const Tensor& factors, ir::Op op) {
  const Tensor blocks =
      reshaped(values, joined(factors.shape(), {values.shape(-1) / factors.shape(-1)}));
  const Tensor each = expand_dims(factors, -1);
  return reshaped(op == ir::Op::add ? blocks + each : blocks * each, values.shape());
}

}  // namespace

Quantization quantization(std::string_view name) {
  std::vector<std::pair<std::string_view, Quantization>> all(own_formats.begin(),
                                                             own_formats.end());
  for (const BlockLayout& layout : block_layouts()) all.emplace_back(layout.name, layout.format);
  std::string names;
  for (const auto& [known, format] : all) {
    if (known == name) return format;
    names.append(names.empty() ? "" : ", ").append(known);
  }
  fail("quantization: there is no format \"{}\"; there are {}", name, names);
}

void frontend::check_format(const char* function, const Quantization& format, bool is_calibrated) {
  constexpr std::int64_t longest_block = 1 << 16;
  if (format.bits < 2 || format.bits > 8)
    fail("{}: expected 2 to 8 bits, got {}", function, format.bits);
  const int float_bits = format.coding == Coding::e2m1 ? 4 : 8;
  if (format.coding > Coding::offset && format.bits != float_bits)
    fail("{}: this coding has {} bits, got {}", function, float_bits, format.bits);
  if (format.coding == Coding::offset && format.scaling == Scaling::power_of_two)
    fail("{}: offsets cannot be powers of two", function);
  if (format.scaling == Scaling::grouped && format.block != 16 && format.block != 32)
    fail("{}: grouped scales need blocks of 16 or 32, got {}", function, format.block);
  if (format.dynamic && is_calibrated)
    fail("{}: a dynamic format finds the range of each input itself, and takes no calibration",
         function);
  if ((is_calibrated || rounds_whole_rows(format)) ? !is_plain(format)
                                                   : format.dynamic && !has_byte_steps(format)) {
    fail(
        "{}: int8 inputs need codes that are whole numbers of 3 bits or more, and per_channel "
        "symmetric ones of 4 or 8",
        function);
  }
  if (format.block == per_channel) return;
  if (format.block < run_bytes || format.block > longest_block ||
      !std::has_single_bit(static_cast<std::uint64_t>(format.block))) {
    fail("{}: expected a block that is per_channel or a power of two from {} to {}, got {}",
         function, run_bytes, longest_block, format.block);
  }
  if (is_calibrated) {
    fail("{}: calibrated int8 inputs need a format that is per_channel, got blocks of {}", function,
         format.block);
  }
}

Tensor frontend::steps_of(const Tensor& codes, const Quantization& format) {
  if (format.width() == 8) return record(ir::Op::unpack_int8, {astype(codes, i32)});
  const int fields = 8 / format.width();
  const Shape leading = axes_between(codes.shape(), 0, codes.rank() - 1);
  const Shape runs = joined(leading, {codes.shape(-1) / run_bytes, 1, run_bytes});
  const Tensor bytes =
      astype(broadcast(reshaped(codes, runs), with_extent(runs, runs.rank() - 2, fields)), i32);
  const Tensor field = broadcast(along_axis(astype(iota(fields), i32), 0, 2), bytes.shape());
  return reshaped(fields == 2 ? record(ir::Op::unpack_int4, {bytes, field})
                              : (bytes >> (field + field) & 3) - 2,
                  joined(leading, {codes.shape(-1) * fields}));
}

Tensor frontend::packed_codes(const Tensor& codes, const Quantization& format) {
  const int fields = 8 / format.width();
  const Dim bytes = codes.shape(1) / fields;
  if (fields == 1) return astype(codes, u8);
  const Tensor apart = reshaped(codes, {codes.shape(0), bytes / run_bytes, fields, run_bytes});
  Tensor joined = slice_along(apart, 2, 0, 1);
  for (int field = 1; field < fields; ++field)
    joined = joined | slice_along(apart, 2, field, 1) << field * format.width();
  return astype(reshaped(joined, {codes.shape(0), bytes}), u8);
}

Tensor frontend::block_factors(const Tensor& each, const Tensor& groups, Scaling scaling,
                               DType dtype) {
  if (scaling == Scaling::floating) return astype(each, dtype);
  if (scaling == Scaling::grouped)
    return by_block(astype(steps_of(each, {}), dtype), astype(groups, dtype), ir::Op::multiply);
  const Tensor power = astype(each, i32);
  return astype(bitcast(where(power == 0, 1 << 22, power << 23), f32), dtype);
}

Tensor frontend::expanded(const QuantizedMatrix::Parts& parts, DType dtype) {
  const Quantization& format = parts.format;
  Tensor values = steps_of(parts.codes, format);
  if (format.coding != Coding::symmetric) values = values + zero_code(format);
  if (format.coding > Coding::offset) values = small_floats(values, format.coding);
  values = by_block(astype(values, dtype),
                    block_factors(parts.scales, parts.group_scales, format.scaling, dtype),
                    ir::Op::multiply);
  if (format.coding != Coding::offset) return values;
  return by_block(values, block_factors(parts.offsets, parts.group_offsets, format.scaling, dtype),
                  ir::Op::add);
}

}  // namespace sinter
