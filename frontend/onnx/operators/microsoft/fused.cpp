#include "frontend/onnx/operators/microsoft/support.h"

namespace sinter::onnx::microsoft {
namespace {

/// Applies the attribute "activation". `given` has its parameters, in order, or is empty.
Tensor activated(const Node& node, const Tensor& x, const std::vector<float>& given) {
  if (!node.has("activation")) return x;
  const auto names =
      node.choice<std::vector<std::string>>("activation", {{"Relu", {}},
                                                           {"Clip", {"min", "max"}},
                                                           {"Elu", {"alpha"}},
                                                           {"HardSigmoid", {"alpha", "beta"}},
                                                           {"HardSwish", {}},
                                                           {"LeakyRelu", {"alpha"}},
                                                           {"Selu", {"alpha", "gamma"}},
                                                           {"Sigmoid", {}},
                                                           {"Softplus", {}},
                                                           {"Softsign", {}},
                                                           {"Tanh", {}},
                                                           {"ThresholdedRelu", {"alpha"}}});
  if (!given.empty()) expect_count(given.size(), names.size(), "parameters of the activation");
  Attributes attributes;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!given.empty()) {
      attributes[names[i]].numbers = {given[i]};
    } else if (node.has("activation_" + names[i])) {
      attributes[names[i]] = node.attribute("activation_" + names[i]);
    }
  }
  constexpr std::int64_t last_with_clip_attributes = 10;
  return standard(node, node.string("activation"), {x}, attributes, last_with_clip_attributes);
}

Tensor fused_convolution(const Node& node) {
  return activated(node, plus_input(node, convolve(node, node[0], node[1], node.optional(2)), 3),
                   node.has("activation_params") ? node.attribute("activation_params").numbers
                                                 : std::vector<float>());
}

Tensor fused_gemm(const Node& node) {
  return activated(node, standard(node, "Gemm", node.values(), node.attributes()), {});
}

Tensor fused_product(const Node& node) {
  const auto operand = [&](std::size_t index, const char* flips, const char* has_rows_first) {
    const Tensor x = node.flag(has_rows_first) ? moveaxis(node[index], 0, -2) : node[index];
    return node.flag(flips) && x.rank() > 1 ? swapaxes(x, -1, -2) : x;
  };
  const Tensor product = matrix_product(node, operand(0, "transA", "transBatchA"),
                                        operand(1, "transB", "transBatchB"));
  return node.number("alpha", 1) == 1 ? product : product * node.number("alpha", 1);
}

template <GeluForm Form>
Tensor biased_gelu(const Node& node) {
  return astype(gelu(plus_input(node, in_full(node[0]), 1), Form), node[0].dtype());
}

Tensor quick_gelu(const Node& node) {
  const Tensor x = in_full(node[0]);
  return astype(x * sigmoid(node.number("alpha", 1.702) * x), node[0].dtype());
}

}  // namespace

Operators fused_operators() {
  return {
      {"BiasGelu", biased_gelu<GeluForm::erf>},
      {"FastGelu", biased_gelu<GeluForm::tanh>},
      {"FusedConv", fused_convolution,
       "activation activation_params auto_pad dilations group kernel_shape pads strides"},
      {"FusedGemm", fused_gemm,
       "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
      {"FusedMatMul", fused_product, "alpha transA transB transBatchA transBatchB"},
      {"Gelu", +[](const Operand& x) { return gelu(x); }},
      {"QuickGelu", quick_gelu, "alpha"},
      {"TransposeMatMul", fused_product, "alpha transA transB"},
  };
}

}  // namespace sinter::onnx::microsoft
