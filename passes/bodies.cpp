#include "passes/bodies.h"

#include <algorithm>
#include <unordered_map>

#include "graph/control.h"
#include "passes/remove_dead_code.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// The first `carries` outputs become inputs again.
std::vector<bool> reach_through_loop(const ir::Graph& body, std::size_t carries,
                                     std::vector<bool>& is_set, Follow follow) {
  while (true) {
    const std::vector<bool> nodes = follow(body, is_set);
    std::vector<bool> outputs;
    bool has_grown = false;
    for (const ir::Output& output : body.outputs) {
      const std::size_t i = outputs.size();
      outputs.push_back(nodes[output.node] || (i < carries && is_set[i]));
      if (i < carries && outputs[i] && !is_set[i]) is_set[i] = has_grown = true;
    }
    if (!has_grown) return outputs;
  }
}

}  // namespace

Nodes inline_body(Builder& builder, const ir::Graph& body, std::span<const NodeId> arguments) {
  Nodes renamed(body.size());
  for (NodeId id = 0; id < body.size(); ++id) {
    const ir::Node& node = body[id];
    Nodes operands = node.operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    renamed[id] =
        node.op == Op::input
            ? arguments[node.get<ir::InputAttributes>().index]
            : builder.within(node.origin).add(node.op, std::move(operands), node.attributes);
  }
  Nodes outputs;
  for (const ir::Output& output : body.outputs) outputs.push_back(renamed[output.node]);
  return outputs;
}

Nodes add_control(Builder& builder, Op op, Nodes operands, const ir::Attributes& attributes) {
  const NodeId call = builder.add(op, std::move(operands), attributes);
  Nodes results;
  for (const ir::TensorType& type : ir::result_types(op, attributes)) {
    results.push_back(builder.add(Op::result, {call},
                                  ir::ResultAttributes{static_cast<int>(results.size()), type}));
  }
  return results;
}

Nodes BodyBuilder::inputs(std::span<const ir::TensorType> types) {
  Nodes nodes;
  for (const ir::TensorType& type : types) nodes.push_back(input(type));
  return nodes;
}

ir::Body BodyBuilder::finish(const Nodes& outputs) {
  for (const NodeId output : outputs) body_.add_output("", output);
  return std::make_shared<const ir::Graph>(remove_dead_code(std::move(body_)));
}

std::vector<bool> follow_inputs(const ir::Graph& graph, const std::vector<bool>& inputs,
                                Follow follow,
                                const std::function<bool(const ir::Node&, NodeId)>& passes) {
  std::vector<bool> follows(graph.size());
  std::unordered_map<NodeId, std::vector<bool>> results_of;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (node.op == Op::input) {
      follows[id] = inputs[node.get<ir::InputAttributes>().index];
    } else if (node.op == Op::result) {
      follows[id] = follows[node.operands[0]] &&
                    results_of[node.operands[0]][node.get<ir::ResultAttributes>().index];
    } else {
      const bool is_call = ir::is_control(node.op);
      follows[id] = std::any_of(node.operands.begin(), node.operands.end(), [&](NodeId operand) {
        return follows[operand] && (is_call || passes(node, operand));
      });
      if (!is_call || !follows[id]) continue;
      std::vector<bool> operands;
      operands.reserve(node.operands.size());
      for (const NodeId operand : node.operands) operands.push_back(follows[operand]);
      results_of[id] = reach_results(node, operands, follow);
    }
  }
  return follows;
}

std::vector<bool> reach_results(const ir::Node& call, std::vector<bool>& is_set, Follow follow) {
  if (ir::bodies_of(call.attributes).empty() || call.op == Op::custom_vjp) {
    return std::vector<bool>(ir::result_types(call.op, call.attributes).size(),
                             std::ranges::count(is_set, true) > 0);
  }
  const std::vector<ir::Body> bodies = ir::bodies_of(call.attributes);
  const ir::Graph& body = *bodies[0];
  switch (call.op) {
    case Op::cond: {
      std::vector<bool> arguments = part_of(is_set, 1);
      std::vector<bool> results = reach_through_loop(body, 0, arguments, follow);
      const std::vector<bool> others = reach_through_loop(*bodies[1], 0, arguments, follow);
      for (std::size_t i = 0; i < results.size(); ++i)
        results[i] = results[i] || others[i] || is_set[0];
      return results;
    }
    case Op::scan: {
      const int carries = call.get<ir::ScanAttributes>().carries;
      const std::vector<bool> outputs = reach_through_loop(body, carries, is_set, follow);
      return join(outputs, part_of(is_set, 0, carries));
    }
    case Op::while_loop: {
      const std::size_t carries = body.outputs.size();
      std::vector<bool> outputs = reach_through_loop(body, carries, is_set, follow);
      if (!is_set[0]) return outputs;
      // The condition decides how often every carry changes.
      std::fill_n(is_set.begin(), carries, true);
      return part_of(is_set, 0, carries);
    }
    default: return reach_through_loop(body, 0, is_set, follow);
  }
}

}  // namespace sinter::passes
