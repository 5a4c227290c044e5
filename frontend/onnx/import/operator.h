#pragma once

#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "frontend/onnx/import/node.h"

namespace sinter::onnx {

/// The newest version of the default domain whose changes the converters follow.
inline constexpr std::int64_t newest_opset = 29;

/// How one operator is recorded.
struct Operator {
  using Unary = Tensor (*)(const Operand&);
  using Binary = Tensor (*)(const Operand&, const Operand&);
  using Single = Tensor (*)(const Node&);
  using Multiple = Values (*)(const Node&);

  Operator(std::string_view type, Unary function) : name(type), converter(function) {}
  Operator(std::string_view type, Binary function) : name(type), converter(function) {}
  Operator(std::string_view type, Single function, std::string_view understood = "")
      : name(type), converter(function), attributes(understood) {}
  Operator(std::string_view type, Multiple function, std::string_view understood = "")
      : name(type), converter(function), attributes(understood) {}

  bool understands(std::string_view attribute) const;
  Values convert(const Node& node) const;

  std::string_view name;
  std::variant<Unary, Binary, Single, Multiple> converter;
  /// Separated by spaces. A node with any other is refused, since that could change its meaning.
  std::string_view attributes;
};
using Operators = std::vector<Operator>;

/// The operators of all `groups`, in alphabetical order.
Operators joined_tables(std::initializer_list<Operators (*)()> groups);

/// Null if there is none of that name.
const Operator* find_operator(std::string_view domain, std::string_view name);
/// Those of the default domain, in alphabetical order.
const Operators& all_operators();
/// Those of ONNX Runtime's own domain, and of the one for classical machine learning.
Operators microsoft_operators();
Operators ml_operators();

// One for each file in frontend/onnx/operators.
Operators attention_operators();
Operators control_flow_operators();
Operators convolution_operators();
Operators creation_operators();
Operators detection_operators();
Operators elementwise_operators();
Operators gguf_operators();
Operators indexing_operators();
Operators layer_operators();
Operators linear_attention_operators();
Operators loop_operators();
Operators ngram_operators();
Operators packing_operators();
Operators quantization_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resampling_operators();
Operators sequence_operators();
Operators shape_operators();
Operators signal_operators();

}  // namespace sinter::onnx
