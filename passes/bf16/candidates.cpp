#include "passes/bf16/candidates.h"

#include <algorithm>

#include "graph/types/symbolic.h"
#include "passes/constants.h"

namespace sinter::passes {

using ir::NodeId;
using ir::Op;

bool moves_elements(const ir::Graph& graph, const ir::Node& node) {
  if (node.op == Op::pad) return constant_of(graph, node.operands[1]) == 0;
  return ir::is_view(node.op) && node.op != Op::concatenate;
}

bool has_products(const ir::Graph& graph) {
  return std::ranges::count(graph.nodes, Op::matmul, &ir::Node::op) > 0;
}

Bf16Candidates::Bf16Candidates(const ir::Graph& graph, Bf16Products products)
    : graph_(graph), products_(products), is_exact_(graph.size()), is_other_format_(graph.size()) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    const DType dtype = node.type.dtype;
    const bool keeps_values =
        node.op == Op::cast || node.op == Op::keep || moves_elements(graph, node);
    is_exact_[id] = dtype == bf16 || (dtype == f32 && keeps_values && is_exact_[node.operands[0]]);
    const bool decodes = keeps_values || node.op == Op::multiply || node.op == Op::subtract;
    is_other_format_[id] = dtype == f16 || dtype == u8 || dtype == i8 ||
                           node.op == Op::unpack_int4 || node.op == Op::unpack_int8 ||
                           (decodes && is_other_format_[node.operands[0]]);
  }
}

bool Bf16Candidates::takes(const ir::Node& node) const {
  // Smaller products would lose bits for no gain.
  constexpr std::int64_t least_side = 16;
  if (node.op != Op::matmul || products_ == Bf16Products::none) return false;
  const NodeId left = node.operands[0];
  const NodeId right = node.operands[1];
  if (is_exact_[left] && is_exact_[right]) return true;
  const Shape& shape = graph_[right].type.shape;
  return products_ == Bf16Products::rounded && node.type.dtype == f32 && !is_other_format_[right] &&
         ir::estimate(shape[shape.rank() - 1]) >= least_side &&
         ir::estimate(shape[shape.rank() - 2]) >= least_side;
}

}  // namespace sinter::passes
