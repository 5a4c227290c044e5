#include <sinter/control_flow.h>
#include <sinter/custom_derivatives.h>
#include <sinter/ops.h>
#include <sinter/quantize.h>

#include "frontend/ops/nn/experts.h"
#include "frontend/ops/support/composite.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/quantize/format.h"
#include "frontend/quantize/int8_inputs.h"
#include "graph/device_traits.h"

namespace sinter {
namespace {

using namespace frontend;
using Parts = QuantizedMatrix::Parts;

Shape leading_axes(const Tensor& x) {
  return axes_between(x.shape(), 0, x.rank() - 1);
}

/// For a format that `is_plain`.
Tensor expanded_plain(const Tensor& codes, const Tensor& scales, const Quantization& format,
                      DType dtype) {
  return expanded({.format = format, .codes = codes, .scales = scales}, dtype);
}

ir::QuantizedParameters parameters_of(const Parts& parts) {
  return {.bits = parts.format.bits,
          .block = parts.format.block,
          .columns = parts.columns,
          .rounds_inputs = parts.input_scales.is_defined() || parts.format.dynamic};
}

/// The rows that `parts` holds, which may have any leading axes.
Tensor dequantized(const Parts& parts) {
  const DType wide = parts.dtype == f64 ? f64 : f32;
  if (!is_plain(parts.format))
    return astype(narrow(expanded(parts, wide), -1, 0, parts.columns), parts.dtype);
  return composite(
      "dequantize", {parts.codes, parts.scales, parts.input_scales}, parameters_of(parts),
      [&](const std::vector<Tensor>& given) {
        const Tensor rows =
            narrow(expanded_plain(given[0], given[1], parts.format, wide), -1, 0, parts.columns);
        return astype(given[2].is_defined() ? rows / astype(given[2], wide) : rows, parts.dtype);
      });
}

Tensor padded_like(const Tensor& x, const Tensor& weight) {
  return x.shape(1) == weight.shape(1) ? x : pad(x, {{0, 0}, {0, weight.shape(1) - x.shape(1)}});
}

/// `rows` [rows, columns] times the transpose of `weight` [out, padded columns].
Tensor product_with(const Tensor& rows, const Tensor& weight) {
  const Tensor x = padded_like(rows, weight);
  // One row is a reduction on every device, since no library's product could unpack the weight.
  if (x.shape(0) == 1)
    return reshaped(reduced(ir::Reduction::sum, x * weight, {1}, {}), {1, weight.shape(0)});
  return record(ir::Op::matmul, {x, permuted(weight, {1, 0})});
}

/// A processor multiplies a few rows as it unpacks the codes. More are worth laying out as bytes.
Tensor integer_sums(const Tensor& whole, const Tensor& codes, const Quantization& format) {
  const auto while_unpacking = [&] {
    return product_with(astype(whole, i32), steps_of(codes, format));
  };
  const auto as_bytes = [&] {
    const Tensor steps = steps_of(codes, format);
    return product_with(astype(astype(whole, i8), i32),
                        format.bits == 8 ? steps : astype(astype(steps, i8), i32));
  };
  const bool is_on_cpu = ir::traits_of(whole.device()).is_on_host;
  const std::int64_t many = !is_on_cpu ? 2 : format.bits == 8 ? 4 : 12;
  const Dim rows = whole.shape(0);
  if (rows.upper_bound() < many) return while_unpacking();
  // A GPU would wait at a branch.
  if (rows.lower_bound() >= many || !is_on_cpu) return as_bytes();
  return cond(convert(Operand(rows), i64) < many, while_unpacking, as_bytes);
}

/// `x` is in units of the input scales.
Tensor integer_product(const Tensor& x, const Tensor& codes, const Tensor& scales,
                       const Quantization& format) {
  const auto forward = [format](const Tensor& inputs, const Tensor& bytes, const Tensor& factors) {
    const Tensor sums = integer_sums(clip(round(inputs), -127, 127), bytes, format);
    return astype(sums, inputs.dtype()) *
           astype(reshaped(factors, {sums.shape(1)}), inputs.dtype());
  };
  const Backward straight_through = [format](const std::vector<Tensor>& primals,
                                             const std::vector<Tensor>& cotangents,
                                             const std::vector<Tensor>& /*outputs*/) {
    const Tensor weight = expanded_plain(primals[1], primals[2], format, primals[0].dtype());
    return std::vector<Tensor>{narrow(matmul(cotangents[0], weight), 1, 0, primals[0].shape(1)),
                               Tensor(), Tensor()};
  };
  return custom_vjp(forward, straight_through)(x, codes, scales);
}

/// `rows` [rows, columns] times the transpose of a matrix of any format without input scales.
Tensor product_in_blocks(const Tensor& rows, const Parts& parts) {
  const Tensor matrix = expanded(parts, rows.dtype());
  const std::int64_t block = std::max(parts.format.block, codes_in_a_run);
  return product_with(
      parts.format.dynamic ? rounded_in_blocks(padded_like(rows, matrix), block) : rows, matrix);
}

}  // namespace

Tensor dequantize(const QuantizedMatrix& weight, SourceLocation location) {
  const OpCall call("dequantize", location);
  return dequantized(weight.parts());
}

Tensor quantized_embedding(const Operand& indices, const QuantizedMatrix& weight) {
  const OpCall call("quantized_embedding", indices);
  return dequantized(
      with_rows(weight.parts(), [&](const Tensor& part) { return embedding(indices, part); }));
}

Tensor quantized_expert_linear(const Operand& x, const QuantizedMatrix& weight, std::int64_t count,
                               const Operand& experts) {
  const OpCall call("quantized_expert_linear", x);
  const Shape shape = weight.shape();
  if (count < 1 || shape[0] % count != 0)
    refuse("expected a weight whose rows {} experts share evenly, got {}", count, shape);
  const auto weights_of = [&](const Tensor& chosen) {
    const Parts taken = with_rows(weight.parts(), [&](const Tensor& part) {
      return take(reshaped(part, {count, shape[0] / count, part.shape(1)}), chosen, 0);
    });
    return dequantized(taken);
  };
  return multiply_by_experts(x, {count, shape[0] / count, shape[1]}, experts, weights_of);
}

Tensor quantized_linear(const Operand& x, const QuantizedMatrix& weight, const Tensor& bias) {
  const OpCall call("quantized_linear", x);
  const Parts& parts = weight.parts();
  const Dim out = parts.codes.shape(0);
  if (x.rank() == 0 || !is_floating(x.dtype()) || x.shape(-1) != parts.columns) {
    refuse("expected a floating input of [..., in] and a weight of [out, in], got {} and {}",
           type_of(x), weight.shape());
  }
  if (bias.is_defined() && bias.shape() != Shape{out})
    refuse("expected a bias of [{}], got {}", out, bias.shape());
  ir::QuantizedParameters how = parameters_of(parts);
  how.is_product = true;
  how.has_bias = bias.is_defined();
  const auto body = [&](const std::vector<Tensor>& given) {
    const Shape leading = leading_axes(x);
    const Tensor rows = reshaped(widened(given[0]), {leading.elements(), parts.columns});
    Tensor product;
    if (rounds_whole_rows(parts.format)) {
      const Tensor scales = int8_scales(rows, 1);
      product = integer_product(rows / scales, given[2], given[3], parts.format) * scales;
    } else if (given[1].is_defined()) {
      product =
          integer_product(rows / astype(given[1], rows.dtype()), given[2], given[3], parts.format);
    } else {
      Parts own = parts;
      own.codes = given[2];
      own.scales = given[3];
      product = product_in_blocks(rows, own);
    }
    if (how.has_bias) product = product + astype(given[4], product.dtype());
    return reshaped(astype(product, x.dtype()), joined(leading, {out}));
  };
  const std::vector<Tensor> operands{x, parts.input_scales, parts.codes, parts.scales, bias};
  return is_plain(parts.format) ? composite("quantized_linear", operands, how, body)
                                : body(operands);
}

}  // namespace sinter
