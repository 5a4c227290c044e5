#include "passes/inline_composites.h"

#include "passes/rewriter.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// Recurses only as deep as composites nest.
NodeId expand(Builder& builder, const ir::Node& call, std::span<const NodeId> arguments) {
  if (call.op != Op::composite) return ir::no_node;
  const ir::Graph& body = *call.get<ir::CompositeAttributes>().body;
  std::vector<NodeId> renamed(body.size(), ir::no_node);
  std::vector<NodeId> operands;
  for (NodeId id = 0; id < body.size(); ++id) {
    const ir::Node& node = body[id];
    operands.clear();
    for (const NodeId operand : node.operands) operands.push_back(renamed[operand]);
    if (node.op == Op::input) {
      renamed[id] = arguments[node.get<ir::InputAttributes>().index];
    } else if (node.op == Op::composite) {
      renamed[id] = expand(builder, node, operands);
    } else {
      renamed[id] = builder.add(node.op, operands, node.attributes);
    }
  }
  return renamed[body.outputs[0].node];
}

}  // namespace

ir::Graph inline_composites(const ir::Graph& graph) {
  return rewrite(graph, expand);
}

}  // namespace sinter::passes
