#include "passes/layout/permuted.h"

#include <algorithm>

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

}  // namespace sinter::passes
