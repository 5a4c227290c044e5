#include "passes/autodiff/linearize.h"

#include <algorithm>

#include "graph/support/fail.h"
#include "passes/autodiff/rules.h"

namespace sinter::passes::autodiff {
namespace {

using ir::NodeId;
using ir::Op;

bool has_zero_derivative(Op op) {
  return op == Op::stop_gradient || op == Op::floor || op == Op::ceil || op == Op::round;
}

/// The nodes that change smoothly with the chosen inputs. Integers that hold the bits of such a
/// value count too, so that a round trip through them does not pass for a constant.
std::vector<bool> varying_nodes(const ir::Graph& graph, std::span<const int> chosen) {
  std::vector<bool> varies(graph.size(), false);
  for (const int index : chosen) {
    if (static_cast<std::size_t>(index) >= graph.inputs.size()) {
      fail("cannot differentiate with respect to input {} of {}", index, graph.inputs.size());
    }
    const NodeId id = graph.inputs[index].node;
    if (!is_floating(graph[id].type.dtype)) {
      fail("expected a floating input to differentiate with respect to, got {}", graph[id].type);
    }
    if (varies[id]) fail("input {} is chosen twice for differentiation", index);
    varies[id] = true;
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (node.op == Op::input || has_zero_derivative(node.op) || node.type.dtype == boolean)
      continue;
    varies[id] = std::any_of(node.operands.begin(), node.operands.end(), [&](NodeId operand) {
      const bool is_same_kind =
          is_floating(graph[operand].type.dtype) == is_floating(node.type.dtype);
      return varies[operand] && (is_same_kind || node.op == Op::bitcast);
    });
  }
  return varies;
}

/// The varying floating nodes whose tangent reaches an output.
std::vector<bool> active_nodes(const ir::Graph& graph, std::span<const int> chosen) {
  const std::vector<bool> varies = varying_nodes(graph, chosen);
  std::vector<bool> active(graph.size(), false);
  const auto reach = [&](NodeId id) {
    active[id] = varies[id] && is_floating(graph[id].type.dtype);
  };
  for (const ir::Output& output : graph.outputs) reach(output.node);
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!active[id]) continue;
    const ir::Node& node = graph[id];
    if (node.op == Op::bitcast && graph[node.operands[0]].type.dtype != node.type.dtype) {
      fail("{} has no derivative: it makes {} values from bits", ir::describe(node),
           node.type.dtype);
    }
    for (const NodeId operand : node.operands) reach(operand);
  }
  return active;
}

}  // namespace

Linearized linearize(const ir::Graph& graph, std::span<const int> chosen) {
  const std::vector<bool> active = active_nodes(graph, chosen);
  Linearized result{{}, std::vector<NodeId>(graph.size(), ir::no_node), {}};
  std::vector<NodeId>& primals = result.primal_nodes;
  std::vector<NodeId> tangents(graph.size(), ir::no_node);
  for (const ir::Input& input : graph.inputs) {
    const ir::Node& node = graph[input.node];
    primals[input.node] =
        result.graph.add_input(input.name, input.kind, node.type, input.value, node.origin);
  }
  for (const int index : chosen) {
    const ir::Input& input = graph.inputs[index];
    const ir::Node& node = graph[input.node];
    tangents[input.node] = result.graph.add_input(
        "tangent of " + input.name, ir::InputKind::argument, node.type, nullptr, node.origin);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (node.op == Op::input) continue;
    Builder builder(result.graph, node.origin);
    std::vector<NodeId> operands = node.operands;
    for (NodeId& operand : operands) operand = primals[operand];
    primals[id] = builder.add(node.op, std::move(operands), node.attributes);
    if (!active[id]) continue;
    Step step{node, {builder, primals[id]}, {}, {}};
    for (const NodeId operand : node.operands) {
      step.operands.emplace_back(builder, primals[operand]);
      step.tangents.emplace_back(builder, tangents[operand]);
    }
    tangents[id] = tangent_of(step).id();
  }
  for (const ir::Output& output : graph.outputs) {
    result.graph.add_output(output.name, primals[output.node], output.replaces);
    result.output_tangents.push_back(tangents[output.node]);
  }
  return result;
}

}  // namespace sinter::passes::autodiff
