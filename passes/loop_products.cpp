#include "passes/loop_products.h"

#include <algorithm>
#include <map>
#include <optional>

#include "graph/types/symbolic.h"
#include "passes/bodies.h"
#include "passes/inline_composites.h"
#include "passes/layout/packed_weights.h"
#include "passes/layout/panels.h"
#include "passes/remove_dead_code.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// A smaller matrix stays in the first cache.
constexpr std::int64_t least_matrix_elements = 1 << 13;
constexpr std::int64_t least_steps = 4;

/// A product in a scan's body, whose right operand is the same at every step.
struct StepProduct {
  NodeId node = ir::no_node;
  PackedWeight matrix;
};

/// What takes the place of such a product.
struct Replacement {
  NodeId operand = ir::no_node;  ///< One more for the scan.
  ir::TensorType type;           ///< As a step sees it.
  std::function<NodeId(Builder& body, NodeId left, NodeId input)> compute;
};
using Replace = std::function<std::optional<Replacement>(
    Builder& builder, const ir::ScanAttributes& scan, const Nodes& operands, const StepProduct&)>;

std::vector<StepProduct> step_products(const ir::ScanAttributes& scan) {
  std::vector<StepProduct> found;
  const ir::Graph& body = *scan.body;
  for (NodeId id = 0; id < body.size() && ir::estimate(scan.length) >= least_steps; ++id) {
    const std::optional<PackedWeight> matrix =
        body[id].op == Op::matmul ? find_matrix(body, body[id].operands[1]) : std::nullopt;
    if (matrix && matrix->source >= scan.carries + scan.sequences &&
        matrix->depth * matrix->columns >= least_matrix_elements)
      found.push_back({id, *matrix});
  }
  return found;
}

NodeId matrix_of(Builder& builder, const Nodes& operands, const PackedWeight& matrix) {
  const NodeId source = operands[matrix.source];
  return matrix.is_transposed ? builder.transposed(source) : source;
}

/// The new operands go after the sequences, and may be counted among them.
NodeId replace_products(Builder& builder, ir::ScanAttributes scan, Nodes operands,
                        bool adds_sequences, const Replace& replace) {
  scan.body = std::make_shared<const ir::Graph>(inline_calls(*scan.body));
  std::map<NodeId, Replacement> replaced;
  for (const StepProduct& product : step_products(scan)) {
    if (std::optional<Replacement> replacement = replace(builder, scan, operands, product))
      replaced.emplace(product.node, std::move(*replacement));
  }
  if (replaced.empty()) return ir::no_node;

  const int first = scan.carries + scan.sequences;
  ir::Graph extended = *scan.body;
  std::map<NodeId, NodeId> inputs;
  for (int place = first; const auto& [product, replacement] : replaced) {
    inputs[product] = extended.add_input("", ir::InputKind::argument, replacement.type);
    std::rotate(extended.inputs.begin() + place, extended.inputs.end() - 1, extended.inputs.end());
    operands.insert(operands.begin() + place++, replacement.operand);
  }
  for (int index = 0; const ir::Input& input : extended.inputs)
    std::get<ir::InputAttributes>(extended.nodes[input.node].attributes).index = index++;
  scan.body = std::make_shared<const ir::Graph>(remove_dead_code(
      rewrite_with_names(extended, [&](Builder& body, NodeId id, std::span<const NodeId> renamed) {
        if (!replaced.contains(id)) return ir::no_node;
        return replaced.at(id).compute(body, renamed[extended[id].operands[0]],
                                       renamed[inputs.at(id)]);
      })));
  if (adds_sequences) scan.sequences += static_cast<int>(replaced.size());
  return builder.add(Op::scan, std::move(operands), std::move(scan));
}

ir::Graph in_each_scan(ir::Graph graph, bool adds_sequences, const Replace& replace) {
  if (std::ranges::count(graph.nodes, Op::scan, &ir::Node::op) == 0) return graph;
  return rewrite(
      graph, [&](Builder& builder, const ir::Node& node, std::span<const NodeId> operands) {
        return node.op == Op::scan
                   ? replace_products(builder, node.get<ir::ScanAttributes>(),
                                      {operands.begin(), operands.end()}, adds_sequences, replace)
                   : ir::no_node;
      });
}

std::optional<Replacement> for_all_steps(Builder& builder, const ir::ScanAttributes& scan,
                                         const Nodes& operands, const StepProduct& product) {
  // A scan may have been written to save the memory that this takes.
  constexpr std::int64_t most_growth = 8;
  const ir::Graph& body = *scan.body;
  NodeId rows = body[product.node].operands[0];
  while (body[rows].op == Op::reshape) rows = body[rows].operands[0];
  const auto* input = std::get_if<ir::InputAttributes>(&body[rows].attributes);
  const ir::TensorType& type = body[product.node].type;
  if (input == nullptr || input->index < scan.carries ||
      input->index >= scan.carries + scan.sequences ||
      product.matrix.columns > most_growth * product.matrix.depth)
    return std::nullopt;
  Shape shape = type.shape;
  shape.insert(0, scan.length);
  const Shape flat{Shape(std::vector(shape.begin(), shape.end() - 1)).elements(),
                   product.matrix.depth};
  if (builder.shape(operands[input->index]).elements() != flat.elements()) return std::nullopt;
  const NodeId all = builder.add(Op::matmul, {builder.reshape(operands[input->index], flat),
                                              matrix_of(builder, operands, product.matrix)});
  return Replacement{builder.reshape(all, shape), type,
                     [](Builder& /*body*/, NodeId /*left*/, NodeId element) { return element; }};
}

std::optional<Replacement> in_panels(Builder& builder, const ir::ScanAttributes& scan,
                                     const Nodes& operands, const StepProduct& product) {
  const auto& [source, depth, columns, is_transposed] = product.matrix;
  if ((*scan.body)[product.node].type.dtype != f32 || columns % panel_columns != 0)
    return std::nullopt;
  const NodeId cut = builder.reshape(matrix_of(builder, operands, product.matrix),
                                     {depth, columns / panel_columns, panel_columns});
  const NodeId panels = builder.add(Op::keep, {builder.permute(cut, {1, 0, 2})});
  return Replacement{panels, builder.type(panels),
                     [width = columns](Builder& body, NodeId left, NodeId given) {
                       return multiply_by_panels(body, left, given, width);
                     }};
}

}  // namespace

ir::Graph hoist_products(ir::Graph graph) {
  return in_each_scan(std::move(graph), /*adds_sequences=*/true, for_all_steps);
}

ir::Graph pack_before_loops(ir::Graph graph) {
  return in_each_scan(std::move(graph), /*adds_sequences=*/false, in_panels);
}

}  // namespace sinter::passes
