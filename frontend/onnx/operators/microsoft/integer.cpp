#include "frontend/onnx/operators/microsoft/support.h"

namespace sinter::onnx::microsoft {
namespace {

Tensor values_at(const Node& node, std::size_t first) {
  return Quantized::at(node, first).values(node);
}

/// To the scale at `index`, and the zero point after it, in the dtype of `like`.
Tensor rounded_to(const Node& node, const Tensor& x, std::size_t index, const Tensor& like) {
  const Tensor zero = node.has_input(index + 1) ? node[index + 1] : zeros({}, like.dtype());
  return standard(node, "QuantizeLinear", {x, node[index], zero});
}

Quantized quantized_by_range(const Node& node, const Tensor& x) {
  const Tensors parts = tensors_of(all_of_standard(node, "DynamicQuantizeLinear", {x}));
  return {parts[0], parts[1], parts[2]};
}

/// `layer` takes and gives images that have their channels first.
Tensor in_either_layout(const Tensor& x, bool has_channels_last,
                        const std::function<Tensor(const Tensor&)>& layer) {
  return has_channels_last ? moveaxis(layer(moveaxis(image(x), -1, 1)), 1, -1) : layer(x);
}

Tensor linear_unary(const Node& node, std::string_view type) {
  const auto layer = [&](const Tensor& x) { return standard(node, type, {x}, node.attributes()); };
  return rounded_to(node, in_either_layout(values_at(node, 0), node.flag("channels_last"), layer),
                    3, node[0]);
}

Tensor linear_binary(const Node& node, std::string_view type) {
  return rounded_to(node, standard(node, type, {values_at(node, 0), values_at(node, 3)}), 6,
                    node[0]);
}

Tensor linear_softmax(const Node& node) {
  const Tensor result =
      standard(node, "Softmax", {values_at(node, 0)},
               {{"axis", attribute_of(node.integer("axis", -1))}}, node.integer("opset"));
  return rounded_to(node, result, 3, node[0]);
}

Tensor linear_where(const Node& node) {
  return rounded_to(
      node, standard(node, "Where", {node[0], values_at(node, 1), values_at(node, 4)}), 7, node[1]);
}

Tensor linear_concatenation(const Node& node) {
  Values parts;
  for (std::size_t i = 2; i < node.values().size(); i += 3) parts.emplace_back(values_at(node, i));
  return rounded_to(node, standard(node, "Concat", parts, node.attributes()), 0, node[2]);
}

/// The standard operator, on a first input that may have its channels last.
Tensor image_layer(const Node& node, std::string_view type, bool has_channels_last) {
  return in_either_layout(node[0], has_channels_last, [&](const Tensor& x) {
    Values inputs = node.values();
    inputs[0] = x;
    return standard(node, type, inputs, node.attributes());
  });
}

Tensor integer_sums(const Node& node, const Quantized& a, const Quantized& b) {
  return standard(node, "MatMulInteger", {a.steps, b.steps, a.zero, b.zero});
}

Tensor joint_scale(const Quantized& a, const Quantized& b) {
  const auto spread = [](const Tensor& scale) {
    return in_full(scale.shape().elements() == 1 ? reshape(scale, {}) : scale);
  };
  return spread(a.scale) * spread(b.scale);
}

Tensor linear_gemm(const Node& node) {
  const auto operand = [&](std::size_t first, const char* flips) {
    Quantized x = Quantized::at(node, first);
    x.steps = with_rank(x.steps, 2, 2);
    if (node.flag(flips)) x.steps = transpose(x.steps);
    return x;
  };
  const Quantized a = operand(0, "transA");
  const Quantized b = operand(3, "transB");
  const Tensor sums = plus_input(node, integer_sums(node, a, b), 6);
  const Tensor result = astype(sums, f32) * (joint_scale(a, b) * node.number("alpha", 1));
  return node.has_input(7) ? rounded_to(node, result, 7, node[0]) : result;
}

Tensor dynamic_product(const Node& node) {
  return plus_input(
      node, scaled_product(node, quantized_by_range(node, node[0]), Quantized::at(node, 1)), 4);
}

Tensor product_in_floats(const Node& node) {
  const Tensor product = scaled_product(node, {node[0], node[2], node.optional(4)},
                                        {node[1], node[3], node.optional(5)});
  return astype(plus_input(node, product, 6), node[2].dtype());
}

/// The input is quantized as a whole, and the hidden state at each step.
Values dynamic_memory_layer(const Node& node) {
  Values inputs = node.values();
  inputs.resize(8);
  for (const std::size_t index : {1, 2}) {
    const Tensor weights = with_rank(node[index], 3, 3);
    Tensors directions;
    for (std::int64_t i = 0; i < std::min<std::int64_t>(weights.shape(0).value(), 2); ++i) {
      const Quantized own{weights[i], node[6 + 2 * index][i], node[7 + 2 * index][i]};
      directions.push_back(transpose(own.values(node)));
    }
    inputs[index] = stack(directions);
  }
  const Operator rounding(
      "", +[](const Node& n) {
        return memory_layer(n, [&](const Tensor& x) { return quantized_by_range(n, x).values(n); });
      });
  return node.convert_as(rounding, inputs, node.attributes(), newest_opset);
}

}  // namespace

Tensor scaled_product(const Node& node, const Quantized& a, const Quantized& b) {
  return astype(integer_sums(node, a, b), f32) * joint_scale(a, b);
}

Operators integer_operators() {
  return {
      {"DequantizeLinear",
       +[](const Node& n) { return standard(n, "DequantizeLinear", n.values(), n.attributes()); },
       "axis"},
      {"DynamicQuantizeLSTM", dynamic_memory_layer,
       "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
      {"DynamicQuantizeMatMul", dynamic_product},
      {"MatMulIntegerToFloat", product_in_floats},
      {"NhwcMaxPool",
       +[](const Node& n) { return image_layer(n, "MaxPool", /*has_channels_last=*/true); },
       "auto_pad ceil_mode dilations kernel_shape pads strides"},
      {"QGemm", linear_gemm, "alpha transA transB"},
      {"QLinearAdd", +[](const Node& n) { return linear_binary(n, "Add"); }},
      {"QLinearAveragePool", +[](const Node& n) { return linear_unary(n, "AveragePool"); },
       "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
      {"QLinearConcat", linear_concatenation, "axis"},
      {"QLinearConv",
       +[](const Node& n) { return image_layer(n, "QLinearConv", n.flag("channels_last")); },
       "auto_pad channels_last dilations group kernel_shape pads strides"},
      {"QLinearGlobalAveragePool",
       +[](const Node& n) { return linear_unary(n, "GlobalAveragePool"); }, "channels_last"},
      {"QLinearLeakyRelu", +[](const Node& n) { return linear_unary(n, "LeakyRelu"); }, "alpha"},
      {"QLinearMul", +[](const Node& n) { return linear_binary(n, "Mul"); }},
      {"QLinearSigmoid", +[](const Node& n) { return linear_unary(n, "Sigmoid"); }},
      {"QLinearSoftmax", linear_softmax, "axis opset"},
      {"QLinearWhere", linear_where},
      {"QuantizeLinear",
       +[](const Node& n) { return standard(n, "QuantizeLinear", n.values(), n.attributes()); },
       "axis"},
  };
}

}  // namespace sinter::onnx::microsoft
