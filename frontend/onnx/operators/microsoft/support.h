#pragma once

#include "frontend/onnx/operators/support.h"

/// The domain com.microsoft: what ONNX Runtime's optimizers and quantizers write.
namespace sinter::onnx::microsoft {

/// All that the operator `type` of the default domain gives. An empty handle is an omitted input.
inline Values all_of_standard(const Node& node, std::string_view type, Values inputs,
                              const Attributes& attributes = {},
                              std::int64_t opset = newest_opset) {
  return node.convert_as(*find_operator("", type), std::move(inputs), attributes, opset);
}

/// Its first output.
inline Tensor standard(const Node& node, std::string_view type, Values inputs,
                       const Attributes& attributes = {}, std::int64_t opset = newest_opset) {
  return all_of_standard(node, type, std::move(inputs), attributes, opset)[0].as_tensor();
}

inline Attribute attribute_of(std::int64_t value) {
  Attribute attribute;
  attribute.integers = {value};
  return attribute;
}

/// These operators gain inputs without a new version, and any of them could change the meaning.
inline void refuse_inputs_from(const Node& node, std::size_t first) {
  for (std::size_t index = first; index < node.values().size(); ++index) {
    if (node.has_input(index)) fail("its input {} is not supported", index);
  }
}

inline void refuse_flags(const Node& node, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (node.flag(name)) fail("the attribute {} is supported only as 0", name);
  }
}

/// `x`, plus the input at `index` if there is one.
inline Tensor plus_input(const Node& node, const Tensor& x, std::size_t index) {
  return node.has_input(index) ? standard(node, "Add", {x, astype(node[index], x.dtype())}) : x;
}

/// Integers with one scale and one zero point, or with one of each for each slice along `axis`.
struct Quantized {
  Tensor steps;
  Tensor scale;
  Tensor zero;  ///< It may be an empty handle.

  /// From three inputs in a row.
  static Quantized at(const Node& node, std::size_t first) {
    return {node[first], node[first + 1], node.optional(first + 2)};
  }
  Tensor values(const Node& node, int axis = -1) const {
    return standard(node, "DequantizeLinear", {steps, scale, zero}, {{"axis", attribute_of(axis)}});
  }
};

/// `a` times `b`, summed in i32 and then scaled. The scales of `b` may go by columns.
Tensor scaled_product(const Node& node, const Quantized& a, const Quantized& b);

// One for each file.
Operators attention_operators();
Operators block_operators();
Operators fused_operators();
Operators integer_operators();
Operators norm_operators();

}  // namespace sinter::onnx::microsoft
