#include "passes/inline_composites.h"

#include <unordered_map>

#include "passes/bodies.h"
#include "passes/claims/algorithms.h"

namespace sinter::passes {

using ir::NodeId;
using ir::Op;

NodeId expand_composite(const ir::Node& call, std::span<const NodeId> arguments,
                        const CopyNode& copy, bool keeps_whole) {
  const ir::Graph& body = *call.get<ir::CompositeAttributes>().body;
  std::vector<NodeId> renamed(body.size(), ir::no_node);
  for (NodeId id = 0; id < body.size(); ++id) {
    const ir::Node& node = body[id];
    std::vector<NodeId> operands = node.operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    if (node.op == Op::input) {
      renamed[id] = arguments[node.get<ir::InputAttributes>().index];
    } else if (node.op == Op::composite && !(keeps_whole && is_kept_whole(node))) {
      // Only as deep as composites nest.
      renamed[id] = expand_composite(node, operands, copy, keeps_whole);
    } else {
      renamed[id] = copy(node, std::move(operands));
    }
  }
  return renamed[body.outputs[0].node];
}

NodeId expand_composite(Builder& builder, const ir::Node& call, std::span<const NodeId> arguments,
                        bool keeps_whole) {
  const auto copy = [&](const ir::Node& node, std::vector<NodeId> operands) {
    return builder.add(node.op, std::move(operands), node.attributes);
  };
  return expand_composite(call, arguments, copy, keeps_whole);
}

bool is_kept_whole(const ir::Node& node) {
  return ir::parameters_if<ir::AttentionParameters>(node.attributes) != nullptr ||
         ir::parameters_if<ir::ConvolutionParameters>(node.attributes) != nullptr ||
         ir::parameters_if<ir::GeluParameters>(node.attributes) != nullptr ||
         algorithm_of(node) != nullptr;
}

ir::Graph inline_composites(const ir::Graph& graph) {
  return rewrite(graph, [](Builder& builder, const ir::Node& call, std::span<const NodeId> given) {
    return call.op == Op::composite ? expand_composite(builder, call, given) : ir::no_node;
  });
}

ir::Graph inline_others(const ir::Graph& graph) {
  return rewrite(graph, [](Builder& builder, const ir::Node& call, std::span<const NodeId> given) {
    if (call.op != Op::composite || is_kept_whole(call)) return ir::no_node;
    return expand_composite(builder, call, given, /*keeps_whole=*/true);
  });
}

ir::Graph inline_calls(const ir::Graph& graph) {
  const auto is_call = [](const ir::Node& node) {
    return node.op == Op::custom_vjp ||
           (node.op == Op::checkpoint && !node.get<ir::CheckpointAttributes>().isolated);
  };
  ir::Graph flat = inline_others(graph);
  if (std::none_of(flat.nodes.begin(), flat.nodes.end(), is_call)) return flat;
  std::unordered_map<NodeId, Nodes> results_of;
  return rewrite(
      flat, [&](Builder& builder, const ir::Node& node, std::span<const NodeId> operands) {
        if (node.op == Op::result && results_of.contains(operands[0])) {
          return results_of[operands[0]][node.get<ir::ResultAttributes>().index];
        }
        if (!is_call(node)) return ir::no_node;
        const NodeId placeholder = builder.literal({});
        results_of[placeholder] =
            inline_body(builder, inline_calls(*ir::bodies_of(node.attributes)[0]), operands);
        return placeholder;
      });
}

}  // namespace sinter::passes
