#include <algorithm>

#include "passes/axis_order.h"
#include "passes/simplify/simplifier.h"

/// Views of one kind join. A broadcast moves past the other views where it can, so that the
/// elementwise ops that follow find it.
namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// The shape of what `broadcast` repeats, at the rank of its result.
Shape source_shape(const Simplifier& graph, const ir::Node& broadcast) {
  return with_rank(graph[broadcast.operands[0]].type.shape, broadcast.type.shape.rank());
}

/// The shape that, broadcast to `target`, equals `source` broadcast to `whole` and then reshaped.
/// There is none if an axis of `target` mixes repeated elements with distinct ones.
std::optional<Shape> reshaped_source(const Shape& source, const Shape& whole, Shape target) {
  int next = 0;
  for (int axis = 0; axis < whole.rank();) {
    if (whole[axis] == 1) {
      ++axis;
      continue;
    }
    const bool is_repeated = source[axis] == 1;
    Dim run = 1;
    while (axis < whole.rank() && (whole[axis] == 1 || (source[axis] == 1) == is_repeated)) {
      run = run * whole[axis++];
    }
    for (Dim covered = 1; covered != run; ++next) {
      if (next == target.rank()) return std::nullopt;
      covered = covered * target[next];
      if (is_repeated) target[next] = 1;
    }
  }
  if (target.elements() != source.elements()) return std::nullopt;
  return target;
}

NodeId reshape(Simplifier& graph, const ir::Node& node, const ir::Node& source) {
  const Shape& target = node.type.shape;
  if (source.type.shape == target) return node.operands[0];
  if (source.op == Op::reshape) {
    // Sizes that match only at run time may not be comparable once the middle step is gone.
    const bool is_same_size = graph[source.operands[0]].type.shape.elements() == target.elements();
    return is_same_size ? graph.reshape(source.operands[0], target) : ir::no_node;
  }
  if (source.op != Op::broadcast) return ir::no_node;
  const std::optional<Shape> smaller =
      reshaped_source(source_shape(graph, source), source.type.shape, target);
  if (!smaller) return ir::no_node;
  return graph.broadcast(graph.reshape(source.operands[0], *smaller), target);
}

NodeId broadcast(Simplifier& graph, const ir::Node& node, const ir::Node& source) {
  const Shape& target = node.type.shape;
  if (source_shape(graph, node) == target) return graph.reshape(node.operands[0], target);
  const bool only_added_axes =
      source.op == Op::reshape && source_shape(graph, source) == source.type.shape;
  if (source.op == Op::broadcast || only_added_axes) {
    return graph.broadcast(source.operands[0], target);
  }
  return ir::no_node;
}

NodeId permute(Simplifier& graph, const ir::Node& node, const ir::Node& source) {
  std::vector<int> axes = node.get<ir::PermuteAttributes>().axes;
  if (source.op == Op::permute) {
    for (int& axis : axes) axis = source.get<ir::PermuteAttributes>().axes[axis];
    return graph.add(Op::permute, source.operands, ir::PermuteAttributes{std::move(axes)});
  }
  if (source.op == Op::broadcast) {
    const NodeId smaller = graph.reshape(source.operands[0], source_shape(graph, source));
    return graph.broadcast(graph.add(Op::permute, {smaller}, node.attributes), node.type.shape);
  }
  if (source.op == Op::reshape && graph[source.operands[0]].op == Op::permute) {
    const ir::Node& first = graph[source.operands[0]];
    const std::optional<AxisOrder> order =
        order_of_axes(graph[first.operands[0]].type.shape, first.get<ir::PermuteAttributes>().axes,
                      source.type.shape);
    if (order && order->permuted(axes).is_plain())
      return graph.reshape(first.operands[0], node.type.shape);
  }
  std::erase_if(axes, [&](int axis) { return source.type.shape[axis] == 1; });
  const bool keeps_order = std::is_sorted(axes.begin(), axes.end());
  return keeps_order ? graph.reshape(node.operands[0], node.type.shape) : ir::no_node;
}

NodeId slice_of_slice(Simplifier& graph, ir::SliceAttributes region, const ir::Node& source) {
  const auto& first = source.get<ir::SliceAttributes>();
  for (std::size_t axis = 0; axis < region.steps.size(); ++axis) {
    region.starts[axis] = first.starts[axis] + region.starts[axis] * first.steps[axis];
    if (__builtin_mul_overflow(region.steps[axis], first.steps[axis], &region.steps[axis])) {
      return ir::no_node;
    }
  }
  return graph.add(Op::slice, source.operands, std::move(region));
}

NodeId slice_of_broadcast(Simplifier& graph, ir::SliceAttributes region, const ir::Node& source) {
  const Shape target = region.shape;
  const Shape smaller = source_shape(graph, source);
  for (int axis = 0; axis < smaller.rank(); ++axis) {
    if (smaller[axis] != 1) continue;
    region.starts[axis] = 0;
    region.shape[axis] = 1;
  }
  const NodeId whole = graph.reshape(source.operands[0], smaller);
  return graph.broadcast(graph.add(Op::slice, {whole}, std::move(region)), target);
}

NodeId slice(Simplifier& graph, const ir::Node& node, const ir::Node& source) {
  const auto& region = node.get<ir::SliceAttributes>();
  if (is_whole(region, source.type.shape)) return node.operands[0];
  if (source.op == Op::slice) return slice_of_slice(graph, region, source);
  if (source.op == Op::broadcast) return slice_of_broadcast(graph, region, source);
  return ir::no_node;
}

}  // namespace

bool is_whole(const ir::SliceAttributes& region, const Shape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (region.starts[axis] != 0 || (region.steps[axis] != 1 && shape[axis] != 1)) return false;
  }
  return region.shape == shape;
}

NodeId simplify_view(Simplifier& graph, const ir::Node& node) {
  const NodeId first = node.operands[0];
  const std::optional<ir::Scalar> value = graph.uniform_value(first);
  const auto has_value = [&](NodeId operand) { return graph.uniform_value(operand) == value; };
  if (value && std::all_of(node.operands.begin(), node.operands.end(), has_value)) {
    return graph.full(node.type.shape, *value);
  }
  const ir::Node& source = graph[first];
  switch (node.op) {
    case Op::reshape: return reshape(graph, node, source);
    case Op::broadcast: return broadcast(graph, node, source);
    case Op::permute: return permute(graph, node, source);
    case Op::slice: return slice(graph, node, source);
    case Op::pad:
    case Op::concatenate: return node.type == source.type ? first : ir::no_node;
    default: return ir::no_node;
  }
}

}  // namespace sinter::passes
