#include <sinter/ops.h>
#include <sinter/quantize.h>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/quantize/format.h"

namespace sinter {
namespace {

using namespace frontend;

/// A few inputs are often far larger than the rest, and would take all of int8's range. So part of
/// each column's range moves to the weight, as in SmoothQuant. On GPT-2, moving three quarters
/// keeps the predictions closest to those of f32; moving half ruins them.
Tensor input_scales_for(const Tensor& weight, const Tensor& input_range) {
  // A column that was all but silent in the samples still gets room.
  const auto with_floor = [](const Tensor& range) {
    const Tensor largest = max(range);
    return where(largest == 0, 1, maximum(range, largest * 1e-3));
  };
  const Tensor inputs = with_floor(abs(astype(stop_gradient(input_range), weight.dtype())));
  const Tensor shares = pow(inputs, 0.75) / pow(with_floor(max(abs(weight), 0)), 0.25);
  return astype(shares * (max(inputs / shares) / 127), f32);
}

struct SmallFloat {
  int fraction_bits;
  int least_exponent;
  double largest;
};

SmallFloat small_float(Coding coding) {
  if (coding == Coding::e2m1) return {1, 0, 6};
  return coding == Coding::e4m3 ? SmallFloat{3, -6, 448} : SmallFloat{2, -14, 57344};
}

Tensor exponent_of(const Tensor& size) {
  return (bitcast(astype(size, f32), i32) >> 23) - 127;
}

Tensor nearest_floats(const Tensor& values, const Quantization& format) {
  const SmallFloat kind = small_float(format.coding);
  const Tensor size = astype(minimum(abs(values), kind.largest), f32);
  const Tensor exponent = maximum(exponent_of(size), kind.least_exponent);
  const Tensor inverse_step = bitcast((127 + kind.fraction_bits - exponent) << 23, f32);
  const Tensor code = ((exponent - kind.least_exponent) << kind.fraction_bits) +
                      astype(round(size * inverse_step), i32);
  return where(isnan(values), 0, code | astype(values < 0, i32) << (format.bits - 1));
}

/// Stores `wanted` [rows, blocks] in `each` and `groups`, and gives what those stand for, with a
/// further axis. bf16 has the range of f32, and its few digits do no harm: the codes are fitted to
/// them.
Tensor store_factors(const Tensor& wanted, const Quantization& format, Tensor& each,
                     Tensor& groups) {
  if (format.scaling == Scaling::floating) {
    each = astype(wanted, bf16);
  } else if (format.scaling == Scaling::power_of_two) {
    // Rounded up, so that nothing is cut off.
    each = astype(minimum((bitcast(astype(abs(wanted), f32), u32) + 0x7fffff) >> 23, 255), u8);
  } else {
    const Dim members = columns_in_a_group / format.block;
    const Tensor apart = reshaped(wanted, {wanted.shape(0), wanted.shape(1) / members, members});
    groups = astype(max(abs(apart), 2) / 126, bf16);
    const Tensor unit = expand_dims(astype(groups, wanted.dtype()), 2);
    each = reshaped(astype(where(unit == 0, 0, round(apart / unit)) + 128, u8), wanted.shape());
  }
  return expand_dims(block_factors(each, groups, format.scaling, wanted.dtype()), 2);
}

/// For `blocks` [rows, count, length]. It fills in the scales and offsets.
Tensor fit_codes(Tensor blocks, QuantizedMatrix::Parts& parts) {
  const Quantization& format = parts.format;
  const int half = 1 << (format.bits - 1);
  const Tensor highest = max(blocks, 2);
  const Tensor lowest = min(blocks, 2);
  // There is one more negative code than positive ones. A scale's sign gives it to the extreme.
  Tensor wanted = where(highest > -lowest, highest, lowest) / -half;
  if (format.coding == Coding::offset) {
    blocks = blocks - store_factors(lowest, format, parts.offsets, parts.group_offsets);
    wanted = max(blocks, 2) / (2 * half - 1);
  } else if (format.coding != Coding::symmetric) {
    wanted = maximum(highest, -lowest) / small_float(format.coding).largest;
  }
  const Tensor scales = store_factors(wanted, format, parts.scales, parts.group_scales);
  if (format.coding > Coding::offset)
    return nearest_floats(where(scales == 0, 0, blocks / scales), format);
  const Tensor steps = astype(where(scales == 0, 0, round(blocks / scales)), i32);
  return format.coding == Coding::offset ? clip(steps, 0, 2 * half - 1)
                                         : clip(steps, -half, half - 1) + zero_code(format);
}

}  // namespace

QuantizedMatrix quantize(const Operand& weight, const Quantization& format,
                         const Tensor& input_range) {
  const OpCall call("quantize", weight);
  check_format("quantize", format, input_range.is_defined());
  if (weight.rank() != 2 || !is_floating(weight.dtype()) || !weight.shape(1).is_constant() ||
      weight.shape(1) == 0) {
    refuse("expected a floating weight of [out, in], with a fixed `in` of 1 or more, got {}",
           type_of(weight));
  }
  const Dim rows = weight.shape(0);
  const std::int64_t columns = weight.shape(1).value();
  QuantizedMatrix::Parts parts{format, columns, weight.dtype()};
  Tensor values = widened(stop_gradient(weight));
  if (input_range.is_defined()) {
    if (input_range.shape() != Shape{columns})
      refuse("expected an input range of [{}], got {}", columns, input_range.shape());
    parts.input_scales = input_scales_for(values, input_range);
    values = values * parts.input_scales;
  }

  const std::int64_t padded = padded_columns(format, columns);
  const std::int64_t count = blocks_in_a_row(format, columns);
  if (padded != columns) values = pad(values, {{0, 0}, {0, padded - columns}});
  const Tensor codes = fit_codes(reshaped(values, {rows, count, padded / count}), parts);
  parts.codes = packed_codes(reshaped(codes, {rows, padded}), format);
  return QuantizedMatrix(std::move(parts));
}

}  // namespace sinter
