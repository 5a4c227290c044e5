#include "frontend/core/lazy_node.h"
#include "frontend/core/record.h"
#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

/// One number, if all its elements are stored as that. Most are 0, which then costs nothing.
Tensor zero_point(const Node& node, const Tensor& zero) {
  if (frontend::node_of(zero).op != ir::Op::input) return zero;
  const std::optional<Known> known = node.folder().find(zero);
  if (!known || known->storage == nullptr || !known->is_uniform()) return zero;
  return frontend::literal(known->scalar(0));
}

/// A scale or a zero point, spread over `x`: one for all, one for each slice, or one for each
/// block.
Tensor spread(const Node& node, const Tensor& parameter, const Tensor& x) {
  if (parameter.shape().elements() == 1) return reshape(parameter, {});
  const int axis = node.axis(x.rank(), 1);
  if (!node.flag("block_size")) return along_axis(with_rank(parameter, 1, 1), axis, x.rank());
  return narrow(repeat(parameter, positive(node, "block_size"), axis), axis, 0, x.shape(axis));
}

/// The conversion saturates.
Tensor quantized(const Tensor& scaled, const Tensor& zero) {
  return astype(round(in_full(scaled)) + zero, zero.dtype());
}

Tensor quantize(const Node& node) {
  const Tensor& x = node[0];
  const Tensor zero =
      node.has_input(2) ? zero_point(node, node[2]) : zeros({}, node.dtype("output_dtype", u8));
  if (!is_integer(zero.dtype())) fail("expected an integer result, got {}", zero.dtype());
  const DType precision = node.dtype("precision", node[1].dtype());
  return quantized(astype(x, precision) / astype(spread(node, node[1], x), precision),
                   spread(node, zero, x));
}

Tensor dequantize(const Node& node) {
  const Tensor& x = node.widened(0);
  Tensor steps = astype(x, i32);
  if (node.has_input(2))
    steps = steps - astype(spread(node, zero_point(node, node.widened(2)), x), i32);
  return astype(steps * in_full(spread(node, node[1], x)),
                node.dtype("output_dtype", node[1].dtype()));
}

Values quantize_dynamically(const Node& node) {
  const Tensor low = minimum(min(node[0]), 0);
  const Tensor range = maximum(max(node[0]), 0) - low;
  const Tensor scale = where(range == 0, 1, range / 255);
  const Tensor zero = astype(round(-low / scale), u8);
  return {quantized(node[0] / scale, zero), scale, zero};
}

/// `parameter` has one element, or one for each slice of `x` along `axis`, or broadcasts as it is.
Tensor per_slice(const Tensor& parameter, int axis, int rank) {
  if (parameter.shape().elements() == 1) return reshape(parameter, {});
  return parameter.rank() == 1 ? along_axis(parameter, resolve_axis(axis, rank), rank) : parameter;
}

Tensor centred(const Node& node, std::size_t index, std::size_t zero_index, int axis) {
  const Tensor x = astype(node[index], i32);
  return node.has_input(zero_index)
             ? x - astype(per_slice(zero_point(node, node[zero_index]), axis, x.rank()), i32)
             : x;
}

/// f64 holds every sum of products that fits 32 bits.
Tensor integer_convolution(const Node& node, const Tensor& x, const Tensor& weight) {
  return astype(convolve(node, astype(x, f64), astype(weight, f64), {}), i32);
}

Tensor requantized(const Node& node, const Tensor& sums, int first_axis, int second_axis) {
  const Tensor scale = per_slice(node[1], first_axis, sums.rank()) *
                       per_slice(node[4], second_axis, sums.rank()) /
                       per_slice(node[6], first_axis, sums.rank());
  return quantized(astype(sums, f32) * astype(scale, f32),
                   per_slice(zero_point(node, node[7]), first_axis, sums.rank()));
}

Tensor linear_convolution(const Node& node) {
  Tensor sums = integer_convolution(node, centred(node, 0, 2, 1), centred(node, 3, 5, 0));
  if (node.has_input(8)) sums = sums + per_slice(node[8], 1, sums.rank());
  return requantized(node, sums, 1, 1);
}

}  // namespace

Operators quantization_operators() {
  constexpr std::string_view convolving = "auto_pad dilations group kernel_shape pads strides";
  return {
      {"ConvInteger",
       +[](const Node& n) {
         return integer_convolution(n, centred(n, 0, 2, 1), centred(n, 1, 3, 0));
       },
       convolving},
      {"DequantizeLinear", dequantize, "axis block_size output_dtype"},
      {"DynamicQuantizeLinear", quantize_dynamically},
      {"MatMulInteger",
       +[](const Node& n) {
         return matrix_product(n, centred(n, 0, 2, -2), centred(n, 1, 3, -1));
       }},
      {"QLinearConv", linear_convolution, convolving},
      {"QLinearMatMul",
       +[](const Node& n) {
         return requantized(n, matrix_product(n, centred(n, 0, 2, -2), centred(n, 3, 5, -1)), -2,
                            -1);
       }},
      {"QuantizeLinear", quantize, "axis block_size output_dtype precision saturate"},
  };
}

}  // namespace sinter::onnx
