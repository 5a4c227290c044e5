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

const Operators& all_operators() {
  // Never destroyed: a model may be loaded during exit.
  static const Operators& table = *[] {
    auto& all = *new Operators;
    for (const auto group : {attention_operators,   control_flow_operators,
                             convolution_operators, creation_operators,
                             detection_operators,   elementwise_operators,
                             gguf_operators,        indexing_operators,
                             layer_operators,       linear_attention_operators,
                             loop_operators,        ngram_operators,
                             packing_operators,     quantization_operators,
                             recurrent_operators,   reduction_operators,
                             resampling_operators,  sequence_operators,
                             shape_operators,       signal_operators}) {
      for (const Operator& each : group()) all.push_back(each);
    }
    std::ranges::sort(all, {}, &Operator::name);
    return &all;
  }();
  return table;
}

const Operator* find_operator(std::string_view name) {
  const auto found = std::ranges::lower_bound(all_operators(), name, {}, &Operator::name);
  return found != all_operators().end() && found->name == name ? &*found : nullptr;
}

}  // namespace sinter::onnx
