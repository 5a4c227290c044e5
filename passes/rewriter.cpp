#include "passes/rewriter.h"

#include <algorithm>

namespace sinter::passes {

using ir::NodeId;
using ir::Op;

NodeId Builder::literal(ir::Scalar value) {
  return add(Op::literal, {}, ir::LiteralAttributes{value});
}

NodeId Builder::full(const ir::TensorType& type, double value) {
  const Shape target = type.shape;  // `type` may refer into the graph.
  return broadcast(literal(ir::Scalar::of(value, type.dtype)), target);
}

NodeId Builder::cast(NodeId node, DType dtype) {
  return graph_[node].type.dtype == dtype ? node : add(Op::cast, {node}, ir::CastAttributes{dtype});
}

NodeId Builder::reshape(NodeId node, const Shape& shape) {
  return graph_[node].type.shape == shape ? node
                                          : add(Op::reshape, {node}, ir::ShapeAttributes{shape});
}

NodeId Builder::broadcast(NodeId node, const Shape& shape) {
  return graph_[node].type.shape == shape ? node
                                          : add(Op::broadcast, {node}, ir::ShapeAttributes{shape});
}

NodeId Builder::permute(NodeId node, std::vector<int> axes) {
  if (std::is_sorted(axes.begin(), axes.end())) return node;
  return add(Op::permute, {node}, ir::PermuteAttributes{std::move(axes)});
}

NodeId Builder::reduce(ir::Reduction kind, NodeId node, std::vector<int> axes) {
  return axes.empty() ? node : add(Op::reduce, {node}, ir::ReduceAttributes{kind, std::move(axes)});
}

NodeId Builder::positions(const Shape& shape, int axis) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization)
  const Shape whole = shape;  // `shape` may refer into the graph.
  Shape line(std::vector<Dim>(whole.size(), 1));
  line[axis] = whole[axis];
  return broadcast(reshape(add(Op::iota, {}, ir::IotaAttributes{whole[axis]}), line), whole);
}

ir::Graph rewrite(const ir::Graph& graph, const Rewrite& rule) {
  ir::Graph result;
  result.nodes.reserve(graph.nodes.size());
  std::vector<NodeId> renamed(graph.size(), ir::no_node);
  for (const ir::Input& input : graph.inputs) {
    const ir::Node& node = graph[input.node];
    renamed[input.node] =
        result.add_input(input.name, input.kind, node.type, input.value, node.origin);
  }
  std::vector<NodeId> operands;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (node.op == Op::input) continue;
    operands.clear();
    for (const NodeId operand : node.operands) operands.push_back(renamed[operand]);
    Builder builder(result, node.origin);
    renamed[id] = rule(builder, node, operands);
    if (renamed[id] == ir::no_node) renamed[id] = builder.add(node.op, operands, node.attributes);
  }
  for (const ir::Output& output : graph.outputs) {
    result.add_output(output.name, renamed[output.node], output.replaces);
  }
  return result;
}

ir::SliceAttributes slice_along(const Shape& shape, int axis, const Dim& start, const Dim& extent) {
  ir::SliceAttributes slice{std::vector<Dim>(shape.size()),
                            std::vector<std::int64_t>(shape.size(), 1), shape};
  slice.starts[axis] = start;
  slice.shape[axis] = extent;
  return slice;
}

}  // namespace sinter::passes
