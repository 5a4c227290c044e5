#include "graph/graph.h"

#include <unordered_set>

#include "graph/infer_type.h"
#include "graph/support/fail.h"
#include "graph/support/overloaded.h"

namespace sinter::ir {
namespace {

/// The bodies whose symbols were collected. Nested ones may be shared many times over.
using Seen = std::unordered_set<const Graph*>;

void collect_graph_symbols(const Graph& graph, std::vector<Dim>& symbols, Seen& seen);

void collect_node_symbols(const Node& node, std::vector<Dim>& symbols, Seen& seen) {
  const auto collect = [&](const auto& dims) {
    for (const Dim& dim : dims) collect_symbols(dim, symbols);
  };
  collect(node.type.shape);
  for_each_field(node.attributes,
                 Overloaded{[&](const char*, const Dim& dim) { collect_symbols(dim, symbols); },
                            [&](const char*, const std::vector<Dim>& dims) { collect(dims); },
                            [&](const char*, const std::vector<Shape>& shapes) {
                              for (const Shape& shape : shapes) collect(shape);
                            },
                            [&](const char*, const Body& body) {
                              if (seen.insert(body.get()).second)
                                collect_graph_symbols(*body, symbols, seen);
                            },
                            [](const char*, const auto&) {}});
}

void collect_graph_symbols(const Graph& graph, std::vector<Dim>& symbols, Seen& seen) {
  for (const Input& input : graph.inputs) collect_node_symbols(graph[input.node], symbols, seen);
  for (const Node& node : graph.nodes) collect_node_symbols(node, symbols, seen);
}

}  // namespace

Origin origin_within(const Origin& own, const Origin& caller) {
  Origin origin = *own.function != '\0' ? own : caller;
  if (origin.location.line == 0) origin.location = caller.location;
  origin.traced = own.traced != no_node ? own.traced : caller.traced;
  origin.lane_axes = own.lane_axes;
  origin.is_backward = own.is_backward || caller.is_backward;
  return origin;
}

NodeId Graph::add(Op op, std::vector<NodeId> operands, Attributes attributes,
                  const Origin& origin) {
  std::vector<const TensorType*> types;
  types.reserve(operands.size());
  for (const NodeId operand : operands) {
    if (operand >= size()) fail("{}: operand {} is not an earlier node", op, operand);
    types.push_back(&nodes[operand].type);
  }
  // Built apart, because `origin` may refer into `nodes`.
  TensorType type = infer_type(op, types, attributes);
  Node node{op, std::move(type), std::move(operands), std::move(attributes), origin};
  nodes.push_back(std::move(node));
  return size() - 1;
}

NodeId Graph::add_input(std::string name, InputKind kind, TensorType type, StoragePtr value,
                        const Origin& origin) {
  const NodeId node =
      add(Op::input, {}, InputAttributes{static_cast<int>(inputs.size()), std::move(type)}, origin);
  inputs.push_back({std::move(name), kind, node, std::move(value)});
  return node;
}

void Graph::add_output(std::string name, NodeId node, std::optional<int> replaces) {
  outputs.push_back({std::move(name), node, replaces});
}

void hash_into(Hasher& hasher, const Graph& graph) {
  hasher.add_all(graph.nodes.size(), graph.inputs.size(), graph.outputs.size());
  for (const Node& node : graph.nodes) {
    hasher.add_all(node.op, node.operands);
    hash_attributes(hasher, node.attributes);
  }
  for (const Input& input : graph.inputs) hasher.add(input.kind);
  for (const Output& output : graph.outputs)
    hasher.add_all(output.node, output.replaces.value_or(-1));
}

Hash KeptHash::of(const Graph& graph) const {
  if (!is_known_) {
    const Hash hash = hash_of(graph);
    high_ = hash.high;
    low_ = hash.low;
    is_known_ = true;
  }
  return {high_, low_};
}

Hash hash_of_origins(const Graph& graph) {
  Hasher hasher;
  for (const Node& node : graph.nodes) {
    const Origin& origin = node.origin;
    for (const char* words : {origin.function, origin.scope, origin.location.file})
      hasher.add(std::string_view(words));
    hasher.add_all(origin.location.line, origin.is_backward);
    if (!is_control(node.op)) continue;
    for (const Body& body : bodies_of(node.attributes)) hasher.add(hash_of_origins(*body));
  }
  return hasher.finish();
}

std::vector<Dim> symbols_of(const Graph& graph) {
  std::vector<Dim> symbols;
  Seen seen;
  collect_graph_symbols(graph, symbols, seen);
  return symbols;
}

std::vector<Dim> symbols_of(const Node& node) {
  std::vector<Dim> symbols;
  Seen seen;
  collect_node_symbols(node, symbols, seen);
  return symbols;
}

std::string describe(const Node& node) {
  const Origin& origin = node.origin;
  std::string description(*origin.function != '\0' ? origin.function : to_string(node.op));
  if (*origin.scope != '\0') description += text(" in {}", origin.scope);
  if (origin.location.line > 0)
    description += text(" at {}:{}", origin.location.file, origin.location.line);
  return description;
}

}  // namespace sinter::ir
