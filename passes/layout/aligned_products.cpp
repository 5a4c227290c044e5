#include "passes/layout/aligned_products.h"

#include <algorithm>

#include "graph/types/dtype.h"
#include "graph/types/symbolic.h"
#include "passes/rewriter.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

constexpr int alignment = 8;
/// Below this on any side, the copies would cost more than they save.
constexpr std::int64_t least_extent = 128;

bool is_large_half_product(const ir::Graph& graph, const ir::Node& node) {
  if (node.op != Op::matmul || !ir::is_half(node.type.dtype)) return false;
  const Shape& left = graph[node.operands[0]].type.shape;
  const Shape& result = node.type.shape;
  return std::ranges::min({ir::estimate(left[left.size() - 1]), ir::estimate(left[left.size() - 2]),
                           ir::estimate(result[result.size() - 1])}) >= least_extent;
}

bool is_transposed(const ir::Node& matrix) {
  return matrix.op == Op::permute &&
         matrix.get<ir::PermuteAttributes>().axes.back() + 2 == matrix.type.shape.rank();
}

Dim padding_for(const Dim& extent) {
  return extent.is_constant() ? ir::round_up(extent, alignment) - extent : Dim(0);
}

/// Pads what lies behind a transposition, so that the products of a gradient share one copy.
NodeId padded(Builder& builder, NodeId matrix, const Dim& rows, const Dim& columns) {
  if (rows == 0 && columns == 0) return matrix;
  const ir::Node node = builder.graph()[matrix];
  const std::size_t rank = node.type.shape.size();
  ir::PadAttributes widths{std::vector<Dim>(rank), std::vector<Dim>(rank)};
  const NodeId zero = builder.full({node.type.dtype, {}}, 0);
  if (node.op != Op::permute) {
    widths.after[rank - 2] = rows;
    widths.after[rank - 1] = columns;
    return builder.add(Op::pad, {matrix, zero}, widths);
  }
  const std::vector<int>& axes = node.get<ir::PermuteAttributes>().axes;
  widths.after[axes[rank - 2]] = rows;
  widths.after[axes[rank - 1]] = columns;
  return builder.permute(builder.add(Op::pad, {node.operands[0], zero}, widths), axes);
}

}  // namespace

ir::Graph align_products(ir::Graph graph) {
  const auto is_candidate = [&](const ir::Node& node) {
    return is_large_half_product(graph, node);
  };
  if (std::ranges::none_of(graph.nodes, is_candidate)) return graph;
  std::vector<bool> is_output(graph.size());
  for (const ir::Output& output : graph.outputs) {
    NodeId id = output.node;
    while (graph[id].op == Op::reshape) id = graph[id].operands[0];
    is_output[id] = true;
  }
  return rewrite(
      graph, [&](Builder& builder, const ir::Node& node, std::span<const NodeId> operands) {
        if (!is_candidate(node)) return ir::no_node;
        const Shape& shape = node.type.shape;
        const std::size_t rank = shape.size();
        const bool left_is_transposed = is_transposed(graph[node.operands[0]]);
        const bool right_is_transposed = is_transposed(graph[node.operands[1]]);
        // The runtime writes such a result in aligned parts, which spares it a copy.
        const bool stays = right_is_transposed && is_output[&node - graph.nodes.data()];
        const Dim rows = left_is_transposed ? padding_for(shape[rank - 2]) : Dim(0);
        const Dim columns = stays ? Dim(0) : padding_for(shape[rank - 1]);
        const Dim depth = left_is_transposed && !right_is_transposed
                              ? Dim(0)
                              : padding_for(builder.shape(operands[0])[rank - 1]);
        if (rows == 0 && columns == 0 && depth == 0) return ir::no_node;
        const NodeId left = padded(builder, operands[0], rows, depth);
        const NodeId product =
            builder.add(Op::matmul, {left, padded(builder, operands[1], depth, columns)});
        return builder.add(
            Op::slice, {product},
            ir::SliceAttributes{std::vector<Dim>(rank), std::vector<std::int64_t>(rank, 1), shape});
      });
}

}  // namespace sinter::passes
