#include "frontend/onnx/import/arctangent.h"
#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

Tensor quotient(const Operand& a, const Operand& b) {
  return is_floating(a.dtype()) ? divide(a, b) : trunc_divide(a, b);
}

Tensor modulo(const Node& node) {
  const Tensors x = broadcastable(node, {node[0], node[1]});
  return node.flag("fmod") ? fmod(x[0], x[1]) : remainder(x[0], x[1]);
}

Tensor power(const Node& node) {
  const Tensors x = broadcastable(node, {node[0], node[1]});
  const DType dtype = x[0].dtype();
  if (!is_floating(dtype)) {
    const DType common = is_floating(x[1].dtype()) ? f64 : dtype;
    return astype(pow(astype(x[0], common), astype(x[1], common)), dtype);
  }
  // As a number, a small exponent becomes a product.
  if (x[1].rank() == 0) {
    const std::optional<Known> exponent = node.folder().find(x[1]);
    if (exponent && exponent->storage != nullptr) return pow(x[0], exponent->numbers()[0]);
  }
  return astype(pow(x[0], x[1]), dtype);
}

template <Operator::Binary Combine>
Tensor combine_all(const Node& node) {
  const Tensors x = broadcastable(node, node.tensors());
  Tensor result = x[0];
  for (std::size_t i = 1; i < x.size(); ++i) result = Combine(result, x[i]);
  return result;
}

Tensor clipped(const Node& node) {
  const auto bound = [&](const char* name, std::size_t index) {
    return node.has(name) ? tensor(node.number(name, 0), node[0].dtype()) : scalar_at(node, index);
  };
  const Tensor low = bound("min", 1);
  const Tensor high = bound("max", 2);
  return low.is_defined() || high.is_defined() ? clip(node[0], low, high) : node[0];
}

Tensor shifted(const Node& node) {
  const Tensors x = broadcastable(node, {node[0], node[1]});
  const auto shift =
      node.choice<Operator::Binary>("direction", {{"LEFT", left_shift}, {"RIGHT", right_shift}});
  return shift(x[0], x[1]);
}

Tensor is_infinite(const Node& node) {
  return (node[0] == infinity && node.integer("detect_positive", 1) != 0) ||
         (node[0] == -infinity && node.integer("detect_negative", 1) != 0);
}

Tensor shrink(const Node& node) {
  const Tensor& x = node[0];
  const double bias = node.number("bias", 0);
  const double limit = node.number("lambd", 0.5);
  return astype(where(x < -limit, x + bias, where(x > limit, x - bias, 0)), x.dtype());
}

Tensor chosen(const Node& node) {
  const Tensors x = broadcastable(node, {node[0], node[1], node[2]});
  return with_arctangent_raised(where(x[0], x[1], x[2]));
}

Tensor gelu_of(const Node& node, const Tensor& x) {
  return gelu(
      x, node.choice<GeluForm>("approximate", {{"none", GeluForm::erf}, {"tanh", GeluForm::tanh}}));
}

Tensor swish_of(const Node& node, const Tensor& x) {
  return x * sigmoid(x * node.number("alpha", 1));
}

template <Tensor (*Gate)(const Node&, const Tensor&)>
Tensor gated(const Node& node) {
  const Tensors x = broadcastable(node, {node[0], node[1]});
  if (x[0].shape() != x[1].shape())
    fail("expected a gate and a value of one shape, got {} and {}", x[0].shape(), x[1].shape());
  return astype(Gate(node, in_full(x[0])) * in_full(x[1]), x[0].dtype());
}

Operators activations() {
  return {
      {"Celu", +[](const Node& n) { return celu(n[0], n.number("alpha", 1)); }, "alpha"},
      {"Elu", +[](const Node& n) { return elu(n[0], n.number("alpha", 1)); }, "alpha"},
      {"GeGLU", gated<gelu_of>, "approximate"},
      {"Gelu", +[](const Node& n) { return gelu_of(n, n[0]); }, "approximate"},
      {"HardSigmoid",
       +[](const Node& n) {
         return clip(n[0] * n.number("alpha", 0.2) + n.number("beta", 0.5), 0, 1);
       },
       "alpha beta"},
      {"HardSwish", hardswish},
      {"LeakyRelu", +[](const Node& n) { return leaky_relu(n[0], n.number("alpha", 0.01)); },
       "alpha"},
      {"Mish", mish},
      {"PRelu", +[](const Operand& x, const Operand& slope) { return where(x < 0, x * slope, x); }},
      {"Relu", relu},
      {"Selu",
       +[](const Node& n) {
         return n.number("gamma", 1.0507009873554805) *
                elu(n[0], n.number("alpha", 1.6732632423543772));
       },
       "alpha gamma"},
      {"Shrink", shrink, "bias lambd"},
      {"Sigmoid", sigmoid},
      {"Softplus", +[](const Operand& x) { return softplus(x); }},
      {"Softsign", softsign},
      {"SwiGLU", gated<swish_of>, "alpha"},
      {"Swish", +[](const Node& n) { return swish_of(n, n[0]); }, "alpha"},
      {"ThresholdedRelu", +[](const Node& n) { return threshold(n[0], n.number("alpha", 1), 0); },
       "alpha"},
  };
}

}  // namespace

Operators elementwise_operators() {
  Operators table{
      {"Abs", abs},
      {"Acos", acos},
      {"Acosh", acosh},
      {"Add", add},
      {"And", logical_and},
      {"Asin", asin},
      {"Asinh", asinh},
      {"Atan", atan},
      {"Atanh", atanh},
      {"BitCast",
       +[](const Node& n) {
         return bitcast(n[0].dtype() == boolean ? astype(n[0], u8) : n[0],
                        dtype_of_code(n.integer("to")));
       },
       "to"},
      {"BitShift", shifted, "direction"},
      {"BitwiseAnd", bitwise_and},
      {"BitwiseNot", bitwise_not},
      {"BitwiseOr", bitwise_or},
      {"BitwiseXor", bitwise_xor},
      // Saturation and rounding modes concern only 8-bit floats.
      {"Cast", +[](const Node& n) { return astype(n.widened(0), dtype_of_code(n.integer("to"))); },
       "to saturate round_mode"},
      {"CastLike", +[](const Node& n) { return astype(n.widened(0), n[1].dtype()); },
       "saturate round_mode"},
      {"Ceil", ceil},
      {"Clip", clipped, "min max"},
      {"Cos", cos},
      {"Cosh", cosh},
      {"Div", quotient},
      {"Equal", equal},
      {"Erf", +[](const Operand& x) { return astype(erf(x), x.dtype()); }},
      {"Exp", exp},
      {"Expm1", expm1},
      {"Floor", floor},
      {"Greater", greater},
      {"GreaterOrEqual", greater_equal},
      {"IsInf", is_infinite, "detect_positive detect_negative"},
      {"IsNaN", isnan},
      {"Less", less},
      {"LessOrEqual", less_equal},
      {"Log", log},
      {"Log1p", log1p},
      {"Max", combine_all<maximum>},
      {"Mean", +[](const Node& n) { return combine_all<add>(n) / n.values().size(); }},
      {"Min", combine_all<minimum>},
      {"Mod", modulo, "fmod"},
      {"Mul", multiply},
      {"Neg", negative},
      {"Not", logical_not},
      {"Or", logical_or},
      {"Pow", power},
      {"Reciprocal", reciprocal},
      {"Round", round},
      {"Sign", sign},
      {"Sin", sin},
      {"Sinh", sinh},
      {"Sqrt", sqrt},
      {"Sub", subtract},
      {"Sum", combine_all<add>},
      {"Tan", tan},
      {"Tanh", tanh},
      {"Where", chosen},
      {"Xor", logical_xor},
  };
  for (const Operator& activation : activations()) table.push_back(activation);
  return table;
}

}  // namespace sinter::onnx
