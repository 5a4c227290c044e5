#include "passes/constants.h"

#include <algorithm>

#include <map>
#include <set>
#include "graph/interpreter.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// The nodes that `id` is computed from, if they are few and small, and no input is among them.
std::optional<std::set<NodeId>> without_inputs(const ir::Graph& graph, NodeId id) {
  constexpr std::size_t most_nodes = 64;
  std::set<NodeId> nodes{id};
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    const ir::Node& node = graph[*next];
    const bool is_plain = ir::is_elementwise(node.op) || ir::is_view(node.op) ||
                          node.op == Op::cumulative || node.op == Op::iota ||
                          node.op == Op::literal || node.op == Op::dimension;
    if (!is_plain || nodes.size() > most_nodes) return std::nullopt;
    // Operands come earlier, so the walk goes on to them.
    nodes.insert(node.operands.begin(), node.operands.end());
  }
  return nodes;
}

/// Exported transformers make their masks by comparing positions, and by counting where those jump.
std::optional<ir::Scalar> fold_by_running(const ir::Graph& graph, NodeId id,
                                          std::int64_t most_elements) {
  const std::optional<std::set<NodeId>> nodes = without_inputs(graph, id);
  if (!nodes || is_floating(graph[id].type.dtype)) return std::nullopt;
  ir::Graph part;
  std::map<NodeId, NodeId> renamed;
  for (const NodeId each : *nodes) {
    ir::Node node = graph[each];
    const Dim elements = node.type.shape.elements();
    if (!node.type.shape.is_constant() || elements == 0 || elements.value() > most_elements ||
        (node.op == Op::dimension && !node.get<ir::DimensionAttributes>().value.is_constant()))
      return std::nullopt;
    for (NodeId& operand : node.operands) operand = renamed.at(operand);
    renamed[each] = part.add(node.op, node.operands, node.attributes, node.origin);
  }
  part.add_output("", renamed.at(id));
  const ir::StoragePtr values = ir::interpret(part, {}, {})[0];
  const DType dtype = graph[id].type.dtype;
  const std::span bytes(static_cast<const std::byte*>(values->address()),
                        static_cast<std::size_t>(graph[id].type.bytes().value()));
  if (!std::ranges::equal(bytes.subspan(size_of(dtype)),
                          bytes.first(bytes.size() - size_of(dtype))))
    return std::nullopt;
  return ir::Scalar::load(dtype, bytes.data());
}

std::optional<ir::Scalar> fold_within(const ir::Graph& graph, NodeId id, int steps) {
  while (ir::is_view(graph[id].op) && graph[id].operands.size() == 1) id = graph[id].operands[0];
  const ir::Node& node = graph[id];
  if (node.op == Op::literal) return node.get<ir::LiteralAttributes>().value;
  if (node.op == Op::dimension && node.get<ir::DimensionAttributes>().value.is_constant())
    return ir::Scalar::of(node.get<ir::DimensionAttributes>().value.value());
  if (node.op == Op::cumulative) return fold_by_running(graph, id, 1 << 16);
  if (node.op == Op::less_equal && is_integer(graph[node.operands[0]].type.dtype)) {
    if (const std::optional<ir::Scalar> value = fold_by_running(graph, id, 1 << 12)) return value;
  }
  if (node.op == Op::gather && steps > 0 && is_integer(node.type.dtype))
    return fold_within(graph, node.operands[0], steps - 1);
  if (!ir::is_elementwise(node.op) || steps == 0) return std::nullopt;
  std::vector<ir::Scalar> operands;
  for (const NodeId operand : node.operands) {
    const std::optional<ir::Scalar> value = fold_within(graph, operand, steps - 1);
    if (!value) return std::nullopt;
    operands.push_back(*value);
  }
  return ir::evaluate_elementwise(node.op, node.type.dtype, operands);
}

}  // namespace

std::optional<ir::Scalar> scalar_of(const ir::Graph& graph, NodeId id) {
  constexpr int most_steps = 10;
  return fold_within(graph, id, most_steps);
}

std::optional<double> constant_of(const ir::Graph& graph, NodeId id) {
  const std::optional<ir::Scalar> value = scalar_of(graph, id);
  return value ? std::optional(value->to_double()) : std::nullopt;
}

NodeId unrepeated(const ir::Graph& graph, NodeId id) {
  while (graph[id].op == Op::broadcast) id = graph[id].operands[0];
  return id;
}

bool is_transposition(const ir::Node& node) {
  if (node.op != Op::permute || node.type.shape.rank() < 2) return false;
  std::vector<int> axes = node.get<ir::PermuteAttributes>().axes;
  std::swap(axes[axes.size() - 2], axes.back());
  return std::ranges::is_sorted(axes);
}

}  // namespace sinter::passes
