#include <algorithm>

#include "graph/support/fail.h"
#include "passes/inline_composites.h"
#include "passes/simplify/simplifier.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

bool has_no_elements(const ir::TensorType& type) {
  return std::find(type.shape.begin(), type.shape.end(), Dim(0)) != type.shape.end();
}

}  // namespace

NodeId simplify_empty(Simplifier& graph, const ir::Node& node) {
  const auto is_empty = [&](NodeId id) { return has_no_elements(graph[id].type); };
  const auto zeros = [&] { return graph.full(node.type.shape, {node.type.dtype, 0}); };
  const std::vector<NodeId>& operands = node.operands;

  const bool is_indexing = node.op == Op::gather || node.op == Op::scatter;
  if (is_indexing && is_empty(operands[0]) && !is_empty(operands[1])) {
    // It fails when it runs, which in a branch may be never.
    if (node.op == Op::gather) return ir::no_node;
    fail("{}: every index is out of range for an axis of 0 elements", ir::describe(node));
  }
  if (has_no_elements(node.type)) return zeros();
  if (std::none_of(operands.begin(), operands.end(), is_empty)) return ir::no_node;

  if (ir::is_control(node.op)) return ir::no_node;
  switch (node.op) {
    case Op::pad: return graph.broadcast(operands[1], node.type.shape);
    case Op::scatter:
    case Op::scatter_runs:
    case Op::slice_update: return operands[0];
    case Op::reduce:
      return graph.full(node.type.shape,
                        ir::identity_of(node.get<ir::ReduceAttributes>().kind, node.type.dtype));
    case Op::concatenate: {
      std::vector<NodeId> parts = operands;
      std::erase_if(parts, is_empty);
      return graph.add(node.op, std::move(parts), node.attributes);
    }
    case Op::composite:
      return expand_composite(node, operands,
                              [&](const ir::Node& inner, std::vector<NodeId> reads) {
                                return graph.add(inner.op, std::move(reads), inner.attributes);
                              });
    // A matmul of depth 0, or a view whose symbolic size is required to be 0.
    default: return zeros();
  }
}

}  // namespace sinter::passes
