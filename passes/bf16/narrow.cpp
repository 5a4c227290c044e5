#include <algorithm>
#include <functional>
#include <unordered_map>

#include "graph/types/symbolic.h"
#include "passes/bf16/candidates.h"
#include "passes/bf16/operands.h"
#include "passes/remove_dead_code.h"
#include "passes/rewriter.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// A copy of an operand pays if this many rows or columns of the other one meet it.
constexpr std::int64_t uses_worth_a_copy = 32;

class Narrowing {
 public:
  Narrowing(const ir::Graph& graph, Bf16Products products)
      : graph_(graph),
        candidates_(graph, products),
        is_chosen_(graph.size()),
        is_kept_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      is_chosen_[id] = candidates_.takes(graph[id]) && pays(graph[id]);
      if (!is_chosen_[id]) continue;
      for (const NodeId operand : graph[id].operands) keep_source(operand);
    }
  }

  bool has_work() const { return std::ranges::count(is_chosen_, true) > 0; }

  NodeId visit(Builder& builder, NodeId id, std::span<const NodeId> renamed) {
    const ir::Node& node = graph_[id];
    if (!is_kept_[id] && !is_chosen_[id]) return ir::no_node;
    std::vector<NodeId> operands = node.operands;
    if (is_kept_[id]) {
      for (NodeId& operand : operands) operand = renamed[operand];
      return builder.add(Op::keep, {builder.add(node.op, operands, node.attributes)});
    }
    for (int side = 0; side < 2; ++side) {
      NodeId narrow = narrowed(builder, node.operands[side], renamed);
      if (!has_even_depth(node))
        narrow = with_even_depth(builder, narrow, node.type.shape.rank() - 1 - side);
      operands[side] = builder.cast(narrow, node.type.dtype);
    }
    return builder.add(Op::matmul, operands);
  }

 private:
  bool has_even_depth(const ir::Node& product) const {
    const Shape& shape = graph_[product.operands[0]].type.shape;
    return ir::exact_quotient(shape[shape.rank() - 1], 2).has_value();
  }

  bool is_seen_through(NodeId id) const {
    const ir::Node& node = graph_[id];
    if (node.op == Op::cast) return node.type.dtype == f32 && candidates_.is_exact(id);
    // A small part of a tensor is rounded by itself.
    return moves_elements(graph_, node) && (node.op != Op::slice || candidates_.is_exact(id) ||
                                            2 * elements_of(id) > elements_of(node.operands[0]));
  }

  NodeId source_of(NodeId id) const {
    while (is_seen_through(id)) id = graph_[id].operands[0];
    return id;
  }

  std::int64_t elements_of(NodeId id) const {
    return ir::estimate(graph_[id].type.shape.elements());
  }

  bool pays(const ir::Node& product) const {
    const Shape& shape = product.type.shape;
    const NodeId right = product.operands[1];
    const std::int64_t rows = ir::estimate(shape[shape.rank() - 2]);
    if (!has_even_depth(product)) {
      // Padding would write out each window and each repeat.
      return std::min(rows, ir::estimate(shape[shape.rank() - 1])) >= 2 * uses_worth_a_copy &&
             std::ranges::all_of(product.operands, [&](NodeId operand) {
               return elements_of(operand) <= 2 * elements_of(source_of(operand));
             });
    }
    return candidates_.is_exact(right) ||
           rows * (elements_of(right) / std::max<std::int64_t>(elements_of(source_of(right)), 1)) >=
               uses_worth_a_copy ||
           rows >= uses_worth_a_copy;
  }

  /// Fusion would otherwise store the widened values.
  void keep_source(NodeId id) {
    for (;; id = graph_[id].operands[0]) {
      const ir::Node& node = graph_[id];
      const bool is_computed = (ir::is_elementwise(node.op) && node.op != Op::keep) ||
                               node.op == Op::pad || node.op == Op::concatenate ||
                               node.op == Op::gather;
      if (node.type.dtype == bf16 && is_computed) is_kept_[id] = true;
      if (!is_seen_through(id)) return;
    }
  }

  NodeId narrowed(Builder& builder, NodeId id, std::span<const NodeId> renamed) {
    const ir::Node& node = graph_[id];
    if (node.type.dtype == bf16) return renamed[id];
    if (const auto known = narrowed_.find(id); known != narrowed_.end()) return known->second;
    NodeId result = ir::no_node;
    if (!is_seen_through(id)) {
      result = builder.add(Op::keep, {builder.cast(renamed[id], bf16)});
    } else if (result = narrowed(builder, node.operands[0], renamed); node.op == Op::pad) {
      result = padded(builder, result, node.get<ir::PadAttributes>());
    } else if (node.op != Op::cast) {
      result = builder.add(node.op, {result}, node.attributes);
    }
    return narrowed_[id] = result;
  }

  static NodeId padded(Builder& builder, NodeId id, const ir::PadAttributes& widths) {
    return builder.add(Op::keep, {builder.add(Op::pad, {id, builder.full({bf16, {}}, 0)}, widths)});
  }

  static NodeId with_even_depth(Builder& builder, NodeId id, int axis) {
    const Shape shape = builder.shape(id);
    const std::vector<Dim> none(shape.size());
    ir::PadAttributes widths{none, none};
    widths.after[axis] = ir::round_up(shape[axis], 2) - shape[axis];
    return padded(builder, id, widths);
  }

  const ir::Graph& graph_;
  Bf16Candidates candidates_;
  std::vector<bool> is_chosen_;
  std::vector<bool> is_kept_;
  std::unordered_map<NodeId, NodeId> narrowed_;
};

}  // namespace

ir::Graph narrow_operands(ir::Graph graph, Bf16Products products) {
  if (!has_products(graph)) return graph;
  Narrowing pass(graph, products);
  if (!pass.has_work()) return graph;
  return remove_dead_code(rewrite_with_names(graph, std::bind_front(&Narrowing::visit, &pass)));
}

}  // namespace sinter::passes
