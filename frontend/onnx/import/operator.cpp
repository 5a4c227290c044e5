#include "frontend/onnx/import/operator.h"

#include <algorithm>

#include "frontend/onnx/import/extents.h"
#include "graph/support/overloaded.h"

namespace sinter::onnx {

bool Operator::understands(std::string_view attribute) const {
  return text(" {} ", attributes).find(text(" {} ", attribute)) != std::string::npos;
}

Values Operator::convert(const Node& node) const {
  return std::visit(Overloaded{[&](Unary function) { return Values{function(node[0])}; },
                               [&](Binary function) {
                                 const Tensors operands = broadcastable(node, {node[0], node[1]});
                                 return Values{function(operands[0], operands[1])};
                               },
                               [&](Single function) { return Values{function(node)}; },
                               [&](Multiple function) { return function(node); }},
                    converter);
}

Operators joined_tables(std::initializer_list<Operators (*)()> groups) {
  Operators all;
  for (const auto group : groups) {
    for (const Operator& each : group()) all.push_back(each);
  }
  std::ranges::sort(all, {}, &Operator::name);
  return all;
}

const Operators& all_operators() {
  // Never destroyed: a model may be loaded during exit.
  static const Operators& table = *new Operators(joined_tables(
      {attention_operators,  control_flow_operators,     convolution_operators, creation_operators,
       detection_operators,  elementwise_operators,      gguf_operators,        indexing_operators,
       layer_operators,      linear_attention_operators, loop_operators,        ngram_operators,
       packing_operators,    quantization_operators,     recurrent_operators,   reduction_operators,
       resampling_operators, sequence_operators,         shape_operators,       signal_operators}));
  return table;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  static const auto& domains =
      *new std::map<std::string_view, Operators>{{"", all_operators()},
                                                 {"ai.onnx.ml", ml_operators()},
                                                 {"com.microsoft", microsoft_operators()}};
  const auto table = domains.find(domain);
  if (table == domains.end()) return nullptr;
  const auto found = std::ranges::lower_bound(table->second, name, {}, &Operator::name);
  return found != table->second.end() && found->name == name ? &*found : nullptr;
}

Values Node::convert_as(const Operator& other, Values inputs, const Attributes& attributes,
                        std::int64_t opset) const {
  NodeProto proto;
  proto.name = proto_.name;
  proto.op_type = proto_.op_type;
  proto.outputs = proto_.outputs;
  for (const Value& input : inputs) proto.inputs.emplace_back(input.tensor.is_defined() ? "x" : "");
  return other.convert(
      {proto, attributes, std::move(inputs), opset, Dim::unbounded, folder_, conditions_, call_});
}

}  // namespace sinter::onnx
