#include <algorithm>

#include "passes/simplify/simplifier.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// Whether `terms` pads only axes that `how` removes, with values that never win.
bool has_idle_padding(const Simplifier& graph, const ir::ReduceAttributes& how,
                      const ir::Node& terms) {
  if (terms.op != Op::pad || (how.kind != ir::Reduction::max && how.kind != ir::Reduction::min))
    return false;
  const std::optional<ir::Scalar> filler = graph.uniform_value(terms.operands[1]);
  if (!filler || filler->bits != ir::identity_of(how.kind, terms.type.dtype).bits) return false;
  const Shape& inner = graph[terms.operands[0]].type.shape;
  for (int axis = 0; axis < inner.rank(); ++axis) {
    if (inner[axis] != terms.type.shape[axis] && !std::ranges::binary_search(how.axes, axis))
      return false;
  }
  return true;
}

NodeId reduce(Simplifier& graph, const ir::Node& node) {
  const auto& how = node.get<ir::ReduceAttributes>();
  // Kernels give the identity for an axis that turns out empty.
  if (const ir::Node& terms = graph[node.operands[0]]; has_idle_padding(graph, how, terms))
    return graph.add(Op::reduce, {terms.operands[0]}, how);
  const Shape& whole = graph[node.operands[0]].type.shape;
  const auto is_single = [&](int axis) { return whole[axis] == 1; };
  if (!std::all_of(how.axes.begin(), how.axes.end(), is_single)) return ir::no_node;
  const NodeId zeros = graph.full(node.type.shape, {node.type.dtype, 0});
  if (ir::gives_position(how.kind)) return zeros;
  const NodeId term = graph.reshape(node.operands[0], node.type.shape);
  // A sum starts from +0, so the sum of one -0 is +0.
  return how.kind == ir::Reduction::sum ? graph.add(Op::add, {term, zeros}) : term;
}

}  // namespace

NodeId simplify_other(Simplifier& graph, const ir::Node& node) {
  switch (node.op) {
    case Op::dimension: {
      const Dim& value = node.get<ir::DimensionAttributes>().value;
      return value.is_constant() ? graph.full({}, ir::Scalar::of(value.value())) : ir::no_node;
    }
    case Op::iota: return node.type.shape[0] == 1 ? graph.full({1}, {i64, 0}) : ir::no_node;
    case Op::slice_update:
      return is_whole(node.get<ir::SliceAttributes>(), node.type.shape) ? node.operands[1]
                                                                        : ir::no_node;
    case Op::reduce: return reduce(graph, node);
    case Op::cumulative: {
      const auto& how = node.get<ir::CumulativeAttributes>();
      if (node.type.shape[how.axis] != 1) return ir::no_node;
      const ir::ReduceAttributes whole{how.kind, {how.axis}};
      return graph.reshape(graph.add(Op::reduce, node.operands, whole), node.type.shape);
    }
    case Op::fill_if:
      return graph.uniform_value(node.operands[1]) == ir::Scalar::of(false) ? node.operands[0]
                                                                            : ir::no_node;
    case Op::sort: {
      const Shape& shape = graph[node.operands[0]].type.shape;
      if (shape[shape.size() - 1] != 1 || node.type.shape != shape) return ir::no_node;
      return node.get<ir::SortAttributes>().positions ? graph.full(shape, {i64, 0})
                                                      : node.operands[0];
    }
    default: return ir::no_node;
  }
}

}  // namespace sinter::passes
