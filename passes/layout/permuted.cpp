#include "passes/layout/permuted.h"
#include "passes/axis_order.h"
#include "passes/simplify/simplifier.h"

#include <algorithm>
#include <numeric>

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// Entry i of `values` goes to place `axes[i]`.
template <class Values>
Values moved(const Values& values, const std::vector<int>& axes) {
  Values result = values;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) result[axes[axis]] = values[axis];
  return result;
}

/// Rewrites `attributes` for operands in the inner order, and `axes` for the result.
bool adapt(Op op, ir::Attributes& attributes, std::vector<int>& axes) {
  switch (op) {
    case Op::pad: {
      auto& pad = std::get<ir::PadAttributes>(attributes);
      pad = {moved(pad.before, axes), moved(pad.after, axes)};
      return true;
    }
    case Op::slice: {
      auto& slice = std::get<ir::SliceAttributes>(attributes);
      slice = {moved(slice.starts, axes), moved(slice.steps, axes), moved(slice.shape, axes)};
      return true;
    }
    case Op::concatenate:
    case Op::pack_bytes:
    case Op::gather: {
      int& axis = std::get<ir::AxisAttributes>(attributes).axis;
      axis = axes[axis];
      return true;
    }
    case Op::window: {
      int& axis = std::get<ir::WindowAttributes>(attributes).axis;
      axis = axes[axis];
      axes.push_back(static_cast<int>(axes.size()));
      return true;
    }
    case Op::overlap_add: {
      int& axis = std::get<ir::WindowAttributes>(attributes).axis;
      axis = axes[axis];
      axes.pop_back();
      return true;
    }
    case Op::scatter: {
      int& axis = std::get<ir::ScatterAttributes>(attributes).axis;
      axis = axes[axis];
      return true;
    }
    case Op::broadcast: {
      Shape& shape = std::get<ir::ShapeAttributes>(attributes).shape;
      shape = moved(shape, axes);
      return true;
    }
    case Op::reduce: {
      std::vector<int>& reduced = std::get<ir::ReduceAttributes>(attributes).axes;
      for (int& axis : reduced) axis = axes[axis];
      std::ranges::sort(reduced);
      std::erase_if(axes, [&](int axis) { return std::ranges::binary_search(reduced, axis); });
      for (int& axis : axes)
        axis -= static_cast<int>(std::ranges::lower_bound(reduced, axis) - reduced.begin());
      return true;
    }
    default: return ir::is_elementwise(op);
  }
}

/// The places of whole axes, each of which lies where its finest part does.
std::vector<int> whole_axes(const AxisOrder& order, bool has_last_innermost) {
  std::vector<int> finest;
  finest.reserve(order.parts.size());
  for (const std::vector<int>& parts : order.parts) finest.push_back(parts.back());
  if (has_last_innermost) finest.back() = order.inner.rank();
  return ranks_of(finest);
}

/// Elementwise ops and reductions can take each part as an axis.
std::optional<Permuted> compute_by_parts(Builder& builder, ir::Node node,
                                         std::span<const NodeId> operands, const AxisOrder& order) {
  const Permuted like{.axes = order.permutation()};
  Shape apart;
  for (const int place : like.axes) apart.push_back(order.inner[place]);
  std::vector<NodeId> divided(operands.begin(), operands.end());
  for (NodeId& operand : divided) operand = builder.reshape(operand, apart);
  if (auto* reduce = std::get_if<ir::ReduceAttributes>(&node.attributes)) {
    for (const int axis : std::exchange(reduce->axes, {})) {
      for (const int place : order.parts[axis])
        reduce->axes.push_back(
            static_cast<int>(std::ranges::find(like.axes, place) - like.axes.begin()));
    }
  }
  return compute_permuted(builder, node, divided, like);
}

}  // namespace

Shape Permuted::shape(const Builder& builder) const {
  const Shape source = builder.shape(inner);
  Shape result;
  for (const int axis : axes) result.push_back(source[axis]);
  return result;
}

std::optional<Permuted> compute_permuted(Builder& builder, const ir::Node& node,
                                         std::span<const NodeId> operands, const Permuted& like) {
  ir::Attributes attributes = node.attributes;
  Permuted result{.axes = like.axes};
  if (!adapt(node.op, attributes, result.axes)) return std::nullopt;
  std::vector<int> inward(like.axes.size());
  for (std::size_t axis = 0; axis < inward.size(); ++axis)
    inward[like.axes[axis]] = static_cast<int>(axis);
  // Simplifying cancels these against the permutations that the operands are.
  std::vector<NodeId> inner(operands.begin(), operands.end());
  for (NodeId& operand : inner) {
    if (!builder.shape(operand).empty()) operand = builder.permute(operand, inward);
  }
  result.inner = builder.add(node.op, std::move(inner), std::move(attributes));
  return result;
}

std::optional<Permuted> compute_reshaped(Builder& builder, const ir::Node& node,
                                         std::span<const NodeId> operands, std::size_t number,
                                         const Permuted& like) {
  const Shape given = builder.shape(operands[number]);
  const Shape shape = node.op == Op::broadcast ? with_rank(given, node.type.shape.rank()) : given;
  std::optional<AxisOrder> order = order_of_axes(builder.shape(like.inner), like.axes, shape);
  if (!order || shape.empty()) return std::nullopt;
  if (node.op == Op::permute) {
    order = order->permuted(node.get<ir::PermuteAttributes>().axes);
    return Permuted{builder.reshape(like.inner, order->inner), order->permutation()};
  }
  const bool sums =
      node.op == Op::reduce && !ir::gives_position(node.get<ir::ReduceAttributes>().kind);
  if (sums || ir::is_elementwise(node.op)) return compute_by_parts(builder, node, operands, *order);
  std::vector<NodeId> ranked(operands.begin(), operands.end());
  ranked[number] = builder.reshape(ranked[number], shape);
  return compute_permuted(builder, node, ranked,
                          {.axes = whole_axes(*order, node.op == Op::overlap_add)});
}

bool lies_innermost(const Builder& builder, const Permuted& value, const Shape& shape, int axis) {
  const std::optional<AxisOrder> order =
      order_of_axes(builder.shape(value.inner), value.axes, shape);
  return order && order->parts[axis].back() + 1 == order->inner.rank();
}

}  // namespace sinter::passes
