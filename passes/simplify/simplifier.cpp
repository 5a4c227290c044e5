#include "passes/simplify/simplifier.h"

#include <iterator>

#include "graph/infer_type.h"
#include "graph/liveness.h"
#include "passes/remove_dead_code.h"
#include "passes/simplify.h"

namespace sinter::passes {

using ir::NodeId;
using ir::Op;

ir::Graph simplify(const ir::Graph& graph) {
  return Simplifier().run(graph);
}

ir::Graph Simplifier::run(const ir::Graph& graph) {
  ir::Graph result{{}, graph.inputs, graph.outputs};
  std::vector<NodeId> renamed(graph.size(), ir::no_node);
  for (ir::Input& input : result.inputs) {
    nodes_.push_back(graph[input.node]);
    input.node = renamed[input.node] = static_cast<NodeId>(nodes_.size() - 1);
  }
  known_.reserve(graph.size());
  const std::vector<NodeId> last_use = ir::last_uses(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    // A plan takes its requirements from the graph as it was given.
    if (node.op == Op::input || node.op == Op::require || last_use[id] == ir::no_node) continue;
    std::vector<NodeId> operands = node.operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    origin_ = node.origin;
    renamed[id] = add(node.op, std::move(operands), node.attributes);
  }
  for (ir::Output& output : result.outputs) output.node = renamed[output.node];
  result.nodes.assign(std::make_move_iterator(nodes_.begin()),
                      std::make_move_iterator(nodes_.end()));
  return remove_dead_code(std::move(result));
}

std::optional<ir::Scalar> Simplifier::uniform_value(NodeId id) const {
  const ir::Node& source = nodes_[nodes_[id].op == Op::broadcast ? nodes_[id].operands[0] : id];
  if (source.op != Op::literal) return std::nullopt;
  return source.get<ir::LiteralAttributes>().value;
}

NodeId Simplifier::add(Op op, std::vector<NodeId> operands, ir::Attributes attributes) {
  std::vector<const ir::TensorType*> types;
  types.reserve(operands.size());
  for (const NodeId operand : operands) types.push_back(&nodes_[operand].type);
  ir::TensorType type = ir::infer_type(op, types, attributes);
  ir::Node node{op, std::move(type), std::move(operands), std::move(attributes), origin_};
  const NodeId simpler = apply_rules(node);
  return simpler != ir::no_node ? simpler : find_or_append(std::move(node));
}

NodeId Simplifier::full(const Shape& shape, ir::Scalar value) {
  const NodeId literal =
      find_or_append({Op::literal, {value.dtype, {}}, {}, ir::LiteralAttributes{value}, origin_});
  if (shape.empty()) return literal;
  return find_or_append(
      {Op::broadcast, {value.dtype, shape}, {literal}, ir::ShapeAttributes{shape}, origin_});
}

NodeId Simplifier::reshape(NodeId id, const Shape& shape) {
  return nodes_[id].type.shape == shape ? id : add(Op::reshape, {id}, ir::ShapeAttributes{shape});
}

NodeId Simplifier::broadcast(NodeId id, const Shape& shape) {
  return nodes_[id].type.shape == shape ? id : add(Op::broadcast, {id}, ir::ShapeAttributes{shape});
}

NodeId Simplifier::apply_rules(const ir::Node& node) {
  if (const NodeId simpler = simplify_empty(*this, node); simpler != ir::no_node) return simpler;
  if (ir::is_elementwise(node.op)) return simplify_elementwise(*this, node);
  if (node.op == Op::gather) return simplify_gather(*this, node);
  return ir::is_view(node.op) ? simplify_view(*this, node) : simplify_other(*this, node);
}

NodeId Simplifier::find_or_append(ir::Node node) {
  // Two exchanges that are alike on this rank may differ on another.
  if (ir::communicates(node.op, node.attributes)) {
    nodes_.push_back(std::move(node));
    return static_cast<NodeId>(nodes_.size() - 1);
  }
  Hasher hasher;
  hasher.add_all(node.op, node.operands);
  ir::hash_attributes(hasher, node.attributes);
  const auto [entry, is_new] =
      known_.try_emplace(hasher.finish(), static_cast<NodeId>(nodes_.size()));
  if (is_new) nodes_.push_back(std::move(node));
  return entry->second;
}

}  // namespace sinter::passes
