#include "passes/stages/spellings.h"

#include "graph/types/symbolic.h"
#include "passes/rewriter.h"

namespace sinter::passes::stages {
namespace {

using ir::NodeId;
using ir::Op;

const ir::Node& behind_moves(const ir::Graph& graph, NodeId id) {
  while (graph[id].op == Op::reshape || graph[id].op == Op::broadcast ||
         graph[id].op == Op::permute)
    id = graph[id].operands[0];
  return graph[id];
}

std::optional<Dim> uniform_size(const ir::Graph& graph, NodeId id) {
  const ir::Node& node = behind_moves(graph, id);
  if (node.op == Op::dimension) return node.get<ir::DimensionAttributes>().value;
  if (node.op != Op::literal || node.type.dtype != i64) return std::nullopt;
  return node.get<ir::LiteralAttributes>().value.to_int64();
}

}  // namespace

std::optional<Shape> steps_of(const ir::Graph& graph, const ir::Node& node) {
  if (node.op == Op::overlap_add) return Shape{node.get<ir::WindowAttributes>().size};
  if (node.op != Op::reduce && node.op != Op::matmul) return std::nullopt;
  const Shape& terms = graph[node.operands[0]].type.shape;
  if (node.op == Op::matmul) return Shape{terms[terms.size() - 1]};
  Shape steps;
  for (const int axis : node.get<ir::ReduceAttributes>().axes) steps.push_back(terms[axis]);
  return steps;
}

bool is_unrolled(const ir::Graph& graph, const ir::Node& node) {
  const std::optional<Shape> steps = steps_of(graph, node);
  return steps && steps->elements().is_constant() && steps->elements().value() > 0 &&
         steps->elements().value() <= most_unrolled_terms;
}

bool has_clipped_indices(const ir::Graph& graph, const ir::Node& gather) {
  const Dim extent = graph[gather.operands[0]].type.shape[gather.get<ir::AxisAttributes>().axis];
  bool has_floor = false;
  bool has_ceiling = false;
  for (const ir::Node* node = &behind_moves(graph, gather.operands[1]);
       (node->op == Op::maximum && !has_floor) || (node->op == Op::minimum && !has_ceiling);
       node = &behind_moves(graph, node->operands[0])) {
    if (uniform_size(graph, node->operands[1]) != (node->op == Op::maximum ? Dim(0) : extent - 1))
      return false;
    (node->op == Op::maximum ? has_floor : has_ceiling) = true;
  }
  return has_floor && has_ceiling;
}

std::optional<Dim> roll_of(const ir::Graph& graph, const ir::Node& node) {
  if (node.op != Op::concatenate || node.operands.size() != 2) return std::nullopt;
  const ir::Node& first = graph[node.operands[0]];
  const ir::Node& second = graph[node.operands[1]];
  if (first.op != Op::slice || second.op != Op::slice || first.operands != second.operands ||
      graph[first.operands[0]].type.shape != node.type.shape)
    return std::nullopt;
  const int axis = node.get<ir::AxisAttributes>().axis;
  const Dim shift = second.type.shape[axis];
  const auto starts_at = [&](const ir::Node& part, const Dim& start) {
    const auto& region = part.get<ir::SliceAttributes>();
    const ir::SliceAttributes wanted = slice_along(node.type.shape, axis, start, 0);
    return region.starts == wanted.starts && region.steps == wanted.steps;
  };
  return starts_at(first, shift) && starts_at(second, 0) ? std::optional(shift) : std::nullopt;
}

}  // namespace sinter::passes::stages
