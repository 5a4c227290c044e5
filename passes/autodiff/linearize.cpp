#include "passes/autodiff/linearize.h"

#include <algorithm>

#include "graph/control.h"
#include "graph/support/fail.h"
#include "passes/autodiff/named_rules.h"
#include "passes/autodiff/rules.h"
#include "passes/autodiff/substitution_rules.h"
#include "passes/inline_composites.h"
#include "passes/merge_equal_nodes.h"
#include "passes/raise.h"
#include "passes/without_prints.h"

namespace sinter::passes::autodiff {
namespace {

using ir::NodeId;
using ir::Op;

bool has_zero_derivative(Op op) {
  return op == Op::stop_gradient || op == Op::floor || op == Op::ceil || op == Op::round;
}

/// Adds a node that only stands for the derivative of `call`, until it is transposed.
Nodes defer(Linearized& linearized, const Call& call) {
  ir::Graph& graph = linearized.graph;
  Nodes present = call.tangents;
  std::erase(present, ir::no_node);
  const NodeId stand_in = graph.size();
  graph.nodes.push_back(
      {call.node.op, call.node.type, present, call.node.attributes, call.node.origin});
  if (call.node.op == Op::composite) {
    linearized.deferred.emplace(stand_in, Linearized::Deferred{call, {stand_in}});
    return {stand_in};
  }
  const std::vector<bool> varies = Dependence(call).results;
  Nodes tangents;
  for (const ir::TensorType& type : ir::result_types(call.node.op, call.node.attributes)) {
    const ir::ResultAttributes result{static_cast<int>(tangents.size()), type};
    tangents.push_back(varies[result.index]
                           ? graph.add(Op::result, {stand_in}, result, call.node.origin)
                           : ir::no_node);
  }
  linearized.deferred.emplace(stand_in, Linearized::Deferred{call, tangents});
  return tangents;
}

std::vector<bool> chosen_inputs(const ir::Graph& graph, std::span<const int> chosen) {
  std::vector<bool> is_chosen(graph.inputs.size());
  for (const int index : chosen) {
    if (static_cast<std::size_t>(index) >= graph.inputs.size()) {
      fail("cannot differentiate with respect to input {} of {}", index, graph.inputs.size());
    }
    const ir::TensorType& type = graph[graph.inputs[index].node].type;
    if (!ir::is_inexact(type.dtype)) {
      fail("expected a floating input to differentiate with respect to, got {}", type);
    }
    if (is_chosen[index]) fail("input {} is chosen twice for differentiation", index);
    is_chosen[index] = true;
  }
  return is_chosen;
}

/// The body of `node`. An algorithm in it that gives positions has no derivative, so it stays
/// whole.
NodeId expand_for_derivative(Builder& builder, const ir::Node& node, const Nodes& operands) {
  const auto copy = [&](const ir::Node& inner, Nodes reads) {
    if (inner.op == Op::composite && is_floating(inner.type.dtype))
      return expand_for_derivative(builder, inner, reads);
    return builder.add(inner.op, std::move(reads), inner.attributes);
  };
  return expand_composite(node, operands, copy, /*keeps_whole=*/true);
}

/// Gives each composite that has to be differentiated through its body that body as a twin. It
/// stays itself, so that a device can still take it whole.
ir::Graph with_twins(const ir::Graph& given, std::span<const int> chosen, Mode mode, Twins& twins) {
  Twins raised;
  ir::Graph graph = without_prints(inline_others(given));
  // The nodes for the results of one factorization hold the same loops.
  const auto is_factorization = [](const ir::Node& node) {
    return ir::parameters_if<ir::FactorizationParameters>(node.attributes) != nullptr;
  };
  if (std::ranges::count_if(given.nodes, is_factorization) > 1) graph = merge_equal_nodes(graph);
  if (mode == Mode::reverse) graph = raise_beside(std::move(graph), raised);
  if (std::ranges::count(graph.nodes, Op::composite, &ir::Node::op) == 0) return graph;
  const std::vector<bool> varies = varying_nodes(graph, chosen_inputs(graph, chosen));
  return rewrite_with_names(
      graph, [&](Builder& builder, NodeId id, std::span<const NodeId> renamed) {
        const ir::Node& node = graph[id];
        NodeId twin = raised.contains(id) ? renamed[raised.at(id)] : ir::no_node;
        if (node.op == Op::composite && varies[id]) {
          std::vector<bool> moving;
          Nodes operands;
          for (const NodeId operand : node.operands) {
            moving.push_back(varies[operand] && ir::is_inexact(graph[operand].type.dtype));
            operands.push_back(renamed[operand]);
          }
          if (mode == Mode::forward ? !is_substitution(node) : !has_named_gradient(node, moving))
            twin = expand_for_derivative(builder, node, operands);
        }
        if (twin != ir::no_node) twins.emplace(builder.graph().size(), twin);
        return ir::no_node;
      });
}

/// The varying floating nodes whose tangent reaches an output.
std::vector<bool> active_nodes(const ir::Graph& graph, std::span<const int> chosen,
                               const Twins& twins) {
  const std::vector<bool> varies = varying_nodes(graph, chosen_inputs(graph, chosen));
  std::vector<bool> active(graph.size(), false);
  const auto reach = [&](NodeId id) {
    active[id] =
        varies[id] && (ir::is_inexact(graph[id].type.dtype) || ir::is_control(graph[id].op));
  };
  for (const ir::Output& output : graph.outputs) reach(output.node);
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!active[id]) continue;
    if (const auto twin = twins.find(id); twin != twins.end()) {
      reach(twin->second);
      continue;
    }
    const ir::Node& node = graph[id];
    if (node.op == Op::bitcast && graph[node.operands[0]].type.dtype != node.type.dtype) {
      fail("{} has no derivative: it makes {} values from bits", ir::describe(node),
           node.type.dtype);
    }
    if (node.op == Op::kernel) {
      fail("{} has no derivative: give it one with custom_vjp", ir::describe(node));
    }
    for (const NodeId operand : node.operands) reach(operand);
  }
  return active;
}

}  // namespace

std::vector<bool> varying_nodes(const ir::Graph& graph, const std::vector<bool>& inputs) {
  return follow_inputs(graph, inputs, varying_nodes, [&](const ir::Node& node, NodeId operand) {
    const bool is_same_kind =
        ir::is_inexact(graph[operand].type.dtype) == ir::is_inexact(node.type.dtype);
    return !has_zero_derivative(node.op) && node.type.dtype != boolean &&
           (is_same_kind || node.op == Op::bitcast);
  });
}

Linearized linearize(const ir::Graph& given, std::span<const int> chosen, Mode mode) {
  Twins twins;
  const ir::Graph graph = with_twins(given, chosen, mode, twins);
  const std::vector<bool> active = active_nodes(graph, chosen, twins);
  Linearized result{{}, std::vector<NodeId>(graph.size(), ir::no_node), {}};
  std::vector<NodeId>& primals = result.primal_nodes;
  std::vector<NodeId> tangents(graph.size(), ir::no_node);
  std::unordered_map<NodeId, Nodes> result_tangents;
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
    primals[id] = builder.add(node.op, operands, node.attributes);
    if (!active[id]) continue;
    if (const auto twin = twins.find(id); twin != twins.end()) {
      tangents[id] = tangents[twin->second];
      continue;
    }
    if (node.op == Op::result) {
      tangents[id] = result_tangents.at(node.operands[0])[node.get<ir::ResultAttributes>().index];
      continue;
    }
    if (ir::is_control(node.op) || node.op == Op::composite) {
      Call call{node, primals[id], std::move(operands), {}};
      for (const NodeId operand : node.operands) call.tangents.push_back(tangents[operand]);
      if (node.op != Op::composite) {
        result_tangents[id] =
            mode == Mode::forward ? push_forward(builder, call) : defer(result, call);
      } else if (std::ranges::count(call.tangents, ir::no_node) < std::ssize(call.tangents)) {
        tangents[id] =
            mode == Mode::forward ? substitution_tangent(builder, call) : defer(result, call)[0];
      }
      continue;
    }
    Step step{node, {builder, primals[id]}, {}, {}};
    for (const NodeId operand : node.operands) {
      step.operands.emplace_back(builder, primals[operand]);
      step.tangents.emplace_back(builder, tangents[operand]);
    }
    // A result of a control op may turn out to have no tangent.
    const auto is_zero = [](const Value& tangent) { return tangent.is_zero(); };
    if (!std::all_of(step.tangents.begin(), step.tangents.end(), is_zero)) {
      tangents[id] = tangent_of(step).id();
    }
  }
  for (const ir::Output& output : graph.outputs) {
    result.graph.add_output(output.name, primals[output.node], output.replaces);
    result.output_tangents.push_back(tangents[output.node]);
  }
  return result;
}

}  // namespace sinter::passes::autodiff
