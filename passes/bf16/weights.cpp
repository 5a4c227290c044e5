#include <algorithm>
#include <ranges>

#include "graph/named/convolution.h"
#include "graph/types/symbolic.h"
#include "passes/bf16/candidates.h"
#include "passes/bf16/operands.h"
#include "passes/constants.h"
#include "passes/fixed_values.h"
#include "passes/layout/panels.h"
#include "passes/remove_dead_code.h"
#include "passes/rewriter.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// A copy doubles the memory of weights that are bf16 already. Those of a larger model are read
/// where they lie.
constexpr std::int64_t most_copied_bytes = std::int64_t{1} << 30;

/// A right operand, as views that repeat or transpose whole matrices.
struct Matrices {
  NodeId source = ir::no_node;
  std::vector<NodeId> views;  ///< The last is applied first.
  bool is_transposed = false;
};

bool keeps_matrices(const ir::Graph& graph, const ir::Node& node) {
  if (node.op != Op::reshape && node.op != Op::broadcast) return is_transposition(node);
  const Shape& from = graph[node.operands[0]].type.shape;
  const Shape& to = node.type.shape;
  return from.rank() >= 2 && from[from.rank() - 1] == to[to.rank() - 1] &&
         from[from.rank() - 2] == to[to.rank() - 2];
}

Matrices unrepeated_matrices(const ir::Graph& graph, NodeId operand) {
  Matrices found{operand};
  for (Matrices next = found; keeps_matrices(graph, graph[next.source]);) {
    const ir::Node& view = graph[next.source];
    next.views.push_back(std::exchange(next.source, view.operands[0]));
    next.is_transposed = next.is_transposed != (view.op == Op::permute);
    if (view.op == Op::broadcast) found = next;
  }
  return found;
}

/// The same values as `matrices`, kept as bf16 with `together` steps of the depth side by side.
NodeId kept_in_panels(Builder& builder, NodeId matrices, int together) {
  const ir::TensorType type = builder.type(matrices);
  const Dim& depth = type.shape[type.shape.rank() - 2];
  const Dim& columns = type.shape[type.shape.rank() - 1];
  const Dim width = columns % panel_columns == 0 ? Dim(panel_columns) : columns;
  const Shape cut{type.shape.elements() / (depth * columns), depth / together, together,
                  columns / width, width};
  const NodeId narrow = builder.reshape(builder.cast(matrices, bf16), cut);
  const NodeId panels = builder.add(Op::keep, {builder.permute(narrow, {0, 3, 1, 4, 2})});
  return builder.cast(builder.reshape(builder.permute(panels, {0, 2, 4, 1, 3}), type.shape),
                      type.dtype);
}

std::int64_t stored_bytes(const ir::Graph& graph) {
  std::int64_t bytes = 0;
  for (const ir::Input& input : graph.inputs) {
    if (is_stored(input)) bytes += graph[input.node].type.bytes().value();
  }
  return bytes;
}

}  // namespace

Layout layout_with(Bf16Products products, Layout layout, const ir::Graph& graph) {
  if (products == Bf16Products::none || layout != Layout::channels_last_with_winograd)
    return layout;
  const bool takes_any = std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    return ir::parameters_if<ir::ConvolutionParameters>(node.attributes) != nullptr &&
           (node.type.dtype == bf16 ||
            (node.type.dtype == f32 && products == Bf16Products::rounded));
  });
  return takes_any ? Layout::channels_last : layout;
}

ir::Graph pair_weights(ir::Graph graph, Bf16Products products) {
  if (products == Bf16Products::none || !has_products(graph)) return graph;
  const Bf16Candidates candidates(graph, products);
  if (std::ranges::none_of(graph.nodes, std::bind_front(&Bf16Candidates::takes, &candidates)))
    return graph;
  const std::vector<Fixed> fixed = find_fixed(graph);
  const bool may_copy = stored_bytes(graph) <= most_copied_bytes;
  const auto visit = [&](Builder& builder, NodeId id, std::span<const NodeId> renamed) {
    const ir::Node& node = graph[id];
    if (!candidates.takes(node) || fixed[id].is_fixed) return ir::no_node;
    const Matrices right = unrepeated_matrices(graph, node.operands[1]);
    if (!fixed[right.source].is_fixed) return ir::no_node;
    const std::int64_t elements = graph[right.source].type.shape.elements().value();
    const Shape& shape = graph[node.operands[0]].type.shape;
    const Dim& columns = node.type.shape[shape.rank() - 1];
    const bool is_exact = candidates.is_exact(right.source);
    // One row makes a reduction, which gains only by reading half as much.
    const bool is_vector = shape[shape.rank() - 2] == 1;
    const bool fits = is_vector ? !is_exact && columns % panel_columns == 0
                                : shape[shape.rank() - 1] % 2 == 0 && columns != 1;
    if (!fits || (is_exact && !may_copy) || elements == 0 ||
        2 * elements > fixed[right.source].largest_weight)
      return ir::no_node;

    const auto turned = [&](NodeId each) {
      return right.is_transposed ? builder.transposed(each) : each;
    };
    NodeId operand =
        turned(kept_in_panels(builder, turned(renamed[right.source]), is_vector ? 1 : 2));
    for (const NodeId view : std::views::reverse(right.views))
      operand = builder.add(graph[view].op, {operand}, graph[view].attributes);
    return builder.add(Op::matmul, {renamed[node.operands[0]], operand});
  };
  return remove_dead_code(rewrite_with_names(graph, visit));
}

}  // namespace sinter::passes
