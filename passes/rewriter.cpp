#include "passes/rewriter.h"

#include <algorithm>
#include <numeric>

namespace sinter::passes {

using ir::NodeId;
using ir::Op;

std::vector<ir::TensorType> Builder::types(std::span<const NodeId> nodes) const {
  std::vector<ir::TensorType> all;
  all.reserve(nodes.size());
  for (const NodeId node : nodes) all.push_back(type(node));
  return all;
}

NodeId Builder::literal(ir::Scalar value) {
  if (is_complex(value.dtype))
    return cast(literal(value.cast(ir::part_dtype(value.dtype))), value.dtype);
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

NodeId Builder::transposed(NodeId matrices) {
  std::vector<int> axes(shape(matrices).size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[axes.size() - 2], axes.back());
  return permute(matrices, std::move(axes));
}

NodeId Builder::elementwise(Op op, std::vector<NodeId> operands) {
  Shape common;
  for (const NodeId operand : operands) {
    const Shape own = shape(operand);
    while (common.rank() < own.rank()) common.insert(0, 1);
    for (int axis = 0; axis < own.rank(); ++axis) {
      if (own[axis] != 1) common[common.rank() - own.rank() + axis] = own[axis];
    }
  }
  for (NodeId& operand : operands) operand = broadcast(operand, common);
  return add(op, std::move(operands));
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
  std::vector<NodeId> operands;
  return rewrite_with_names(graph,
                            [&](Builder& builder, NodeId id, std::span<const NodeId> renamed) {
                              operands.clear();
                              for (const NodeId operand : graph[id].operands)
                                operands.push_back(renamed[operand]);
                              return rule(builder, graph[id], operands);
                            });
}

ir::Graph rewrite_with_names(const ir::Graph& graph, const RewriteWithNames& rule) {
  ir::Graph result;
  result.nodes.reserve(graph.nodes.size());
  std::vector<NodeId> renamed(graph.size(), ir::no_node);
  for (const ir::Input& input : graph.inputs) {
    const ir::Node& node = graph[input.node];
    renamed[input.node] =
        result.add_input(input.name, input.kind, node.type, input.value, node.origin);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (node.op == Op::input) continue;
    Builder builder(result, node.origin);
    renamed[id] = rule(builder, id, renamed);
    if (renamed[id] != ir::no_node) continue;
    std::vector<NodeId> operands = node.operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    renamed[id] = builder.add(node.op, std::move(operands), node.attributes);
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
