// Gathers what an attention's kernel computes on its way into the body of its routine.

#include <algorithm>
#include <map>
#include <set>

#include "graph/types/symbolic.h"
#include "passes/claims/attention.h"

namespace sinter::passes::claims {
namespace {

using ir::NodeId;
using ir::Op;

/// The nodes that the kernel computes where it reads them, and so are never stored for it.
class Stages {
 public:
  Stages(const ir::Graph& graph, const ir::AttentionSizes& sizes) : graph_(graph), sizes_(sizes) {}

  /// Arithmetic is repeated for each tile that reads it, so only that of a single number is taken
  /// in, and that which would be stored for each pair of a query and a key.
  /// Queries are read in the type of the attention, which tells a kernel how it may round.
  void take(NodeId operand, Attention::Role role) {
    using Role = Attention::Role;
    const bool is_of_scores = role >= Role::scale && role <= Role::kept;
    constexpr std::size_t most_nodes = 512;
    constexpr std::size_t most_loads = 24;
    for (Nodes pending{operand}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (inner.contains(id) || loaded.contains(id)) continue;
      const ir::Node& node = graph_[id];
      const bool may_enter = inner.size() < most_nodes && loaded.size() < most_loads &&
                             (role != Role::query || node.op != Op::cast);
      if (is_source(node) ||
          (may_enter && (is_free(node) || (is_of_scores && is_arithmetic(node))))) {
        inner.insert(id);
        pending.insert(pending.end(), node.operands.begin(), node.operands.end());
      } else {
        loaded.insert(id);
      }
    }
  }

  std::set<NodeId> inner;
  std::set<NodeId> loaded;

 private:
  static bool is_source(const ir::Node& node) {
    return node.op != Op::input && node.operands.empty() && !ir::is_control(node.op);
  }
  bool is_free(const ir::Node& node) const {
    if (node.op == Op::cast) {
      const DType from = graph_[node.operands[0]].type.dtype;
      return is_floating(from) && size_of(from) < size_of(node.type.dtype);
    }
    return node.op == Op::reshape || node.op == Op::broadcast || node.op == Op::permute ||
           node.op == Op::slice;
  }
  bool is_arithmetic(const ir::Node& node) const {
    const Dim elements = node.type.shape.elements();
    // GPU kernels compare signed bytes only one at a time, and these take four.
    const auto is_signed_byte = [&](NodeId id) { return graph_[id].type.dtype == i8; };
    return ir::is_elementwise(node.op) && std::ranges::none_of(node.operands, is_signed_byte) &&
           (elements == sizes_.of_scores().elements() || elements == 1 || builds_a_mask(node));
  }
  /// Heads share it, so it must cost each of them about as little as a load.
  bool builds_a_mask(const ir::Node& node) const {
    constexpr std::array cheap{Op::select, Op::bitwise_and, Op::bitwise_or, Op::bitwise_not,
                               Op::less,   Op::less_equal,  Op::equal,      Op::not_equal,
                               Op::add,    Op::subtract,    Op::multiply,   Op::cast};
    const Shape& shape = node.type.shape;
    return shape.rank() >= 2 && shape[shape.size() - 2] == sizes_.queries &&
           shape[shape.size() - 1] == sizes_.keys && std::ranges::count(cheap, node.op) > 0 &&
           !is_small(shape);
  }

  /// Such a mask stays in the caches, and is better made once.
  static bool is_small(const Shape& mask) {
    constexpr std::int64_t most_scores = 64 * 64;
    return ir::known_at_most(mask[mask.size() - 2] * mask[mask.size() - 1], most_scores) &&
           ir::known_at_most(2, Shape(std::vector(mask.begin(), mask.end() - 2)).elements());
  }

  const ir::Graph& graph_;
  ir::AttentionSizes sizes_;
};

}  // namespace

Nodes claim_for_kernel(Builder& builder, const AttentionFamily& family,
                       const std::vector<bool>& lies_by_position) {
  using Role = Attention::Role;
  const ir::Graph& graph = builder.graph();
  Attention attention = family.attention;
  const DType dtype = builder.dtype(attention[Role::query]);
  Stages stages(graph, attention.sizes(graph));
  const std::vector<Role> roles = attention.how.roles();
  for (const Role role : roles) stages.take(attention[role], role);

  BodyBuilder body;
  std::map<NodeId, NodeId> renamed;
  for (const NodeId id : stages.loaded) renamed[id] = body.input(graph[id].type);
  for (const NodeId id : stages.inner) {
    Nodes operands = graph[id].operands;
    for (NodeId& operand : operands) operand = renamed.at(operand);
    renamed[id] = body.add(graph[id].op, std::move(operands), graph[id].attributes);
  }
  // The kernel computes and writes f32.
  for (const Role role : roles) {
    const NodeId node = renamed.at(attention[role]);
    attention[role] = role == Role::mask ? node : body.cast(node, f32);
  }
  const auto is_swapped = [&](std::size_t i) {
    return lies_by_position[i] && family.parts[i] != Attention::Part::statistics &&
           family.parts[i] != Attention::Part::bias_gradient;
  };
  Nodes outputs;
  for (const Attention::Part part : family.parts) {
    const NodeId result = add_attention(body, attention, part);
    outputs.push_back(is_swapped(outputs.size()) ? swap_heads(body, result) : result);
  }

  Nodes results = add_control(builder, Op::routine, {stages.loaded.begin(), stages.loaded.end()},
                              ir::RoutineAttributes{body.finish(outputs)});
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Attention::Part part = family.parts[i];
    if (part == Attention::Part::statistics || part == Attention::Part::bias_gradient) continue;
    results[i] = builder.cast(results[i], dtype);
    if (is_swapped(i)) results[i] = swap_heads(builder, results[i]);
  }
  return results;
}

}  // namespace sinter::passes::claims
