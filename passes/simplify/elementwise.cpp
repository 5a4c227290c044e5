#include <cmath>

#include "graph/interpreter.h"
#include "graph/types/dtype.h"
#include "passes/simplify/simplifier.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;
using ir::Scalar;

NodeId fold(Simplifier& graph, const ir::Node& node) {
  if (is_complex(node.type.dtype)) return ir::no_node;
  std::vector<Scalar> values;
  for (const NodeId operand : node.operands) {
    const std::optional<Scalar> value = graph.uniform_value(operand);
    if (!value) return ir::no_node;
    values.push_back(*value);
  }
  return graph.full(node.type.shape, ir::evaluate_elementwise(node.op, node.type.dtype, values));
}

/// The second operand that leaves every first one as it is.
std::optional<Scalar> neutral_element(Op op, DType dtype) {
  switch (op) {
    case Op::add: return Scalar::of(-0.0, dtype);  // Adding +0 would turn -0 into +0.
    case Op::subtract:
    case Op::bitwise_or:
    case Op::bitwise_xor:
    case Op::shift_left:
    case Op::shift_right: return Scalar::of(0, dtype);
    case Op::multiply:
    case Op::divide:
    case Op::power: return Scalar::of(1, dtype);
    case Op::bitwise_and: return Scalar::of(-1, dtype);
    default: return std::nullopt;
  }
}

bool is_commutative(Op op) {
  return op == Op::add || op == Op::multiply || op == Op::bitwise_and || op == Op::bitwise_or ||
         op == Op::bitwise_xor;
}

NodeId drop_identity(Simplifier& graph, const ir::Node& node) {
  const NodeId first = node.operands[0];
  switch (node.op) {
    case Op::stop_gradient: return first;
    // Weights that change are rearranged at each call, once for all that read them.
    case Op::keep: {
      const NodeId shown = graph[first].op == Op::reshape ? graph[first].operands[0] : first;
      return graph[shown].op == Op::permute ? ir::no_node : first;
    }
    case Op::bitcast:
      if (graph[first].op == Op::bitcast) {
        return graph.add(Op::bitcast, graph[first].operands, node.attributes);
      }
      [[fallthrough]];
    case Op::cast:
      if (node.op == Op::cast && ir::is_half(node.type.dtype) && graph[first].op == Op::cast &&
          graph[first].type.dtype == f32 && graph[graph[first].operands[0]].type == node.type)
        return graph[first].operands[0];
      return graph[first].type.dtype == node.type.dtype ? first : ir::no_node;
    case Op::negate:
    case Op::bitwise_not:
      return graph[first].op == node.op ? graph[first].operands[0] : ir::no_node;
    case Op::bitwise_and:
      for (const NodeId operand : node.operands) {
        if (graph.uniform_value(operand) == Scalar{node.type.dtype, 0}) return operand;
      }
      break;
    case Op::select:
      if (const std::optional<Scalar> condition = graph.uniform_value(first)) {
        return node.operands[condition->bits != 0 ? 1 : 2];
      }
      return node.operands[1] == node.operands[2] ? node.operands[1] : ir::no_node;
    default: break;
  }
  const std::optional<Scalar> neutral = neutral_element(node.op, node.type.dtype);
  if (!neutral) return ir::no_node;
  if (graph.uniform_value(node.operands[1]) == neutral) return first;
  if (is_commutative(node.op) && graph.uniform_value(first) == neutral) return node.operands[1];
  return ir::no_node;
}

/// An f64 holds each f32 and i32, so a conversion need not pass through it.
NodeId skip_f64(Simplifier& graph, const ir::Node& node) {
  const ir::Node& wide = graph[node.operands[0]];
  if (node.op != Op::cast || wide.op != Op::cast || wide.type.dtype != f64) return ir::no_node;
  const auto is_single = [](DType dtype) { return dtype == f32 || dtype == i32; };
  if (!is_single(node.type.dtype) || !is_single(graph[wide.operands[0]].type.dtype))
    return ir::no_node;
  return graph.add(Op::cast, wide.operands, node.attributes);
}

/// Turns a division by a power of two, and a square, into a multiplication with the same bits.
NodeId use_multiplication(Simplifier& graph, const ir::Node& node) {
  if (node.op != Op::divide && node.op != Op::power) return ir::no_node;
  const DType dtype = node.type.dtype;
  const NodeId first = node.operands[0];
  const std::optional<Scalar> second = graph.uniform_value(node.operands[1]);
  if (!second) return ir::no_node;
  const double value = second->to_double();
  if (node.op == Op::power) {
    // In double precision, libm's power is not always rounded correctly.
    return value == 2 && dtype != f64 ? graph.add(Op::multiply, {first, first}) : ir::no_node;
  }
  // A mean divides once a row, so there is nothing to gain from a second kernel for some lengths.
  const NodeId shown = graph[first].op == Op::reshape ? graph[first].operands[0] : first;
  if (graph[shown].op == Op::reduce) return ir::no_node;
  int exponent = 0;
  // The range is that in which every floating dtype holds the reciprocal as a normal number.
  const bool is_exact = is_floating(dtype) && std::abs(std::frexp(value, &exponent)) == 0.5 &&
                        std::abs(exponent - 1) <= 14;
  if (!is_exact) return ir::no_node;
  return graph.add(Op::multiply,
                   {first, graph.full(node.type.shape, Scalar::of(1 / value, dtype))});
}

/// Exporters write `0 <= arange(n)` for a mask that hides nothing.
NodeId compare_positions(Simplifier& graph, const ir::Node& node) {
  if (node.op != Op::less_equal) return ir::no_node;
  const std::optional<Scalar> least = graph.uniform_value(node.operands[0]);
  if (!least || least->dtype != i64 || least->to_double() > 0) return ir::no_node;
  NodeId shown = node.operands[1];
  while (ir::is_view(graph[shown].op) && graph[shown].operands.size() == 1)
    shown = graph[shown].operands[0];
  return graph[shown].op == Op::iota ? graph.full(node.type.shape, Scalar::of(true)) : ir::no_node;
}

/// Computes on the smallest shape that all operands are broadcasts of, and broadcasts the result.
NodeId hoist_above_broadcasts(Simplifier& graph, const ir::Node& node) {
  std::vector<NodeId> sources;
  Shape common;
  for (const NodeId operand : node.operands) {
    if (graph[operand].op != Op::broadcast) return ir::no_node;
    sources.push_back(graph[operand].operands[0]);
    const Shape& own = graph[sources.back()].type.shape;
    common = with_rank(std::move(common), own.rank());
    for (int axis = 0; axis < own.rank(); ++axis) {
      if (own[axis] != 1) common[common.rank() - own.rank() + axis] = own[axis];
    }
  }
  if (common == node.type.shape) return ir::no_node;
  for (NodeId& source : sources) source = graph.broadcast(source, common);
  return graph.broadcast(graph.add(node.op, std::move(sources), node.attributes), node.type.shape);
}

}  // namespace

NodeId simplify_elementwise(Simplifier& graph, const ir::Node& node) {
  for (const auto rule : {fold, drop_identity, skip_f64, use_multiplication, compare_positions,
                          hoist_above_broadcasts}) {
    if (const NodeId simpler = rule(graph, node); simpler != ir::no_node) return simpler;
  }
  return ir::no_node;
}

}  // namespace sinter::passes
