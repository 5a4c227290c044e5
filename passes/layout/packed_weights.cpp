#include "passes/layout/packed_weights.h"

#include <algorithm>
#include <unordered_map>

#include "graph/liveness.h"
#include "graph/types/symbolic.h"
#include "passes/layout/panels.h"
#include "passes/remove_dead_code.h"
#include "passes/rewriter.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// Smaller weights stay in the caches, from where packing them at each call costs little.
constexpr std::int64_t least_elements = 1 << 16;
/// Padding the columns costs a copy of the result.
constexpr std::int64_t least_padded_side = 512;

bool is_worth_packing(const ir::Node& product, const PackedWeight& weight) {
  return product.type.dtype == f32 && weight.depth * weight.columns >= least_elements &&
         (weight.columns % panel_columns == 0 ||
          std::min(weight.depth, weight.columns) >= least_padded_side);
}

/// The weight as it was, as a view of its panels.
NodeId view_of_panels(Builder& builder, NodeId panels, const PackedWeight& weight) {
  const Dim padded = builder.shape(panels)[0] * panel_columns;
  const int axis = weight.is_transposed ? 0 : 1;
  const NodeId whole =
      weight.is_transposed
          ? builder.reshape(builder.permute(panels, {0, 2, 1}), {padded, weight.depth})
          : builder.reshape(builder.permute(panels, {1, 0, 2}), {weight.depth, padded});
  return builder.add(Op::slice, {whole},
                     slice_along(builder.shape(whole), axis, 0, weight.columns));
}

/// For each input, its packed form if that can be its only one: nothing reads it but products that
/// want the same panels, and gathers, as in an embedding that is tied to the last layer.
std::vector<std::optional<PackedWeight>> choose_packed(const ir::Graph& graph) {
  std::vector<std::optional<PackedWeight>> chosen(graph.inputs.size());
  const std::vector<NodeId> last_use = ir::last_uses(graph);
  std::vector<bool> is_read_plain(graph.size());
  for (const ir::Output& output : graph.outputs) is_read_plain[output.node] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    const ir::Node& node = graph[id];
    if (last_use[id] == ir::no_node || (ir::is_view(node.op) && !is_read_plain[id])) continue;
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      if (node.op == Op::gather && i == 0 && graph[operand].op == Op::input) continue;
      const std::optional<PackedWeight> weight =
          node.op == Op::matmul && i == 1 ? find_matrix(graph, operand) : std::nullopt;
      if (weight && is_worth_packing(node, *weight) &&
          chosen[weight->source].value_or(*weight) == *weight) {
        chosen[weight->source] = weight;
      } else {
        is_read_plain[operand] = true;
      }
    }
  }
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (is_read_plain[graph.inputs[i].node]) chosen[i].reset();
  }
  return chosen;
}

}  // namespace

std::optional<PackedWeight> find_matrix(const ir::Graph& graph, NodeId id) {
  const Shape& shape = graph[id].type.shape;
  const Dim depth = shape[shape.rank() - 2];
  const Dim columns = shape[shape.rank() - 1];
  bool is_transposed = false;
  for (; graph[id].op != Op::input; id = graph[id].operands[0]) {
    const ir::Node& node = graph[id];
    const int last = node.type.shape.rank() - 1;
    if (node.op == Op::permute) {
      const std::vector<int>& axes = node.get<ir::PermuteAttributes>().axes;
      if (std::min(axes[last - 1], axes[last]) != last - 1) return std::nullopt;
      is_transposed = is_transposed != (axes[last] != last);
      continue;
    }
    if (node.op != Op::reshape && node.op != Op::broadcast) return std::nullopt;
    const Shape& from = graph[node.operands[0]].type.shape;
    if (from.rank() < 2 || from[from.rank() - 1] != node.type.shape[last] ||
        from[from.rank() - 2] != node.type.shape[last - 1])
      return std::nullopt;
  }
  if (graph[id].type.shape.rank() != 2 || !graph[id].type.shape.is_constant()) return std::nullopt;
  return PackedWeight{graph[id].get<ir::InputAttributes>().index, depth.value(), columns.value(),
                      is_transposed};
}

NodeId multiply_by_panels(Builder& builder, NodeId left, NodeId panels, const Dim& columns) {
  Shape shape = builder.shape(left);
  const int last = shape.rank() - 1;
  shape[last - 1] = shape[last];
  shape[last] = builder.shape(panels)[0] * panel_columns;
  Shape single = shape;
  for (int axis = 0; axis < last - 1; ++axis) single[axis] = 1;
  const NodeId right = builder.reshape(builder.permute(panels, {1, 0, 2}), single);
  const NodeId product = builder.add(Op::matmul, {left, builder.broadcast(right, shape)});
  if (shape[last] == columns) return product;
  return builder.add(Op::slice, {product}, slice_along(builder.shape(product), last, 0, columns));
}

std::optional<PackedGraph> use_packed_weights(const ir::Graph& graph,
                                              const std::function<bool(int)>& may_pack) {
  PackedGraph result;
  std::unordered_map<int, std::size_t> numbers;
  for (const std::optional<PackedWeight>& weight : choose_packed(graph)) {
    if (!weight || !may_pack(weight->source)) continue;
    numbers[weight->source] = result.weights.size();
    result.weights.push_back(*weight);
  }
  if (result.weights.empty()) return std::nullopt;

  ir::Graph extended = graph;
  for (const PackedWeight& weight : result.weights) {
    const Shape shape{ir::ceil_divide(weight.columns, panel_columns), weight.depth, panel_columns};
    extended.add_input("", ir::InputKind::constant, {f32, shape});
  }
  const auto visit = [&](Builder& builder, const ir::Node& node, std::span<const NodeId> operands) {
    std::optional<PackedWeight> weight;
    if (node.op == Op::matmul) weight = find_matrix(extended, node.operands[1]);
    if (node.op == Op::gather && extended[node.operands[0]].op == Op::input)
      weight = {.source = extended[node.operands[0]].get<ir::InputAttributes>().index};
    const auto number = weight ? numbers.find(weight->source) : numbers.end();
    if (number == numbers.end()) return ir::no_node;
    const PackedWeight& packed = result.weights[number->second];
    const NodeId panels = builder.graph().inputs[graph.inputs.size() + number->second].node;
    if (node.op == Op::gather) {
      return builder.add(Op::gather, {view_of_panels(builder, panels, packed), operands[1]},
                         node.attributes);
    }
    // Only a product that is dead can want other panels.
    return *weight == packed ? multiply_by_panels(builder, operands[0], panels, packed.columns)
                             : ir::no_node;
  };
  result.graph = remove_dead_code(rewrite(extended, visit));
  return result;
}

}  // namespace sinter::passes
