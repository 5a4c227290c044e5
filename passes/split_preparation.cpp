#include "passes/split_preparation.h"

#include <algorithm>
#include <limits>

#include "graph/liveness.h"
#include "passes/bf16/operands.h"
#include "passes/claims/algorithms.h"
#include "passes/fixed_values.h"
#include "passes/inline_composites.h"
#include "passes/layout/channels_last.h"
#include "passes/layout/convolution.h"
#include "passes/named/gelu.h"
#include "passes/raise.h"
#include "passes/remove_dead_code.h"
#include "passes/rewriter.h"

namespace sinter::passes {
namespace {

using ir::InputKind;
using ir::NodeId;
using ir::Op;

/// What is prepared takes no more memory than its weight. Only codes may grow a little, as they
/// are padded to whole words, or unpacked for a depthwise convolution.
std::int64_t room_for(const ir::Node& node, const Fixed& fixed) {
  constexpr std::int64_t small = 64 << 10;
  return node.op == Op::keep && fixed.has_codes ? 2 * fixed.largest_weight + small
                                                : fixed.largest_weight;
}

/// Whether it converts what a layout has asked to be kept in another dtype.
bool widens_kept(const ir::Graph& graph, const ir::Node& node) {
  if (node.op != Op::cast) return false;
  NodeId source = node.operands[0];
  while (graph[source].op == Op::reshape || graph[source].op == Op::permute)
    source = graph[source].operands[0];
  return graph[source].op == Op::keep && graph[source].type.dtype == bf16 && node.type.dtype == f32;
}

/// The nodes to prepare: the last ones on each path from a weight that are worth storing.
std::vector<NodeId> choose_prepared(const ir::Graph& graph) {
  const std::vector<Fixed> fixed = find_fixed(graph);
  std::vector<bool> is_needed(graph.size());
  for (const ir::Output& output : graph.outputs) is_needed[output.node] = true;
  std::vector<NodeId> prepared;
  for (NodeId id = graph.size(); id-- > 0;) {
    const ir::Node& node = graph[id];
    if (ir::has_effect(node.op, node.attributes) && !ir::prints(node.op, node.attributes))
      is_needed[id] = true;
    if (!is_needed[id] || node.op == Op::input) continue;
    const bool is_free = (ir::is_view(node.op) && node.op != Op::concatenate) ||
                         node.op == Op::pack_bytes || widens_kept(graph, node);
    if (fixed[id].is_fixed && !is_free && fixed[id].largest_weight > 0 &&
        node.type.bytes().value() <= room_for(node, fixed[id])) {
      prepared.push_back(id);
      continue;
    }
    for (const NodeId operand : node.operands) is_needed[operand] = true;
  }
  return prepared;
}

/// The part of `graph` that computes `prepared`.
PreparedGraph extract(ir::Graph graph, const std::vector<NodeId>& prepared) {
  graph.outputs.clear();
  for (const NodeId id : prepared) graph.add_output("", id);
  const std::vector<NodeId> last_use = ir::last_uses(graph, ir::Effects::are_dead);
  PreparedGraph result;
  std::vector<NodeId> renamed(graph.size(), ir::no_node);
  for (NodeId id = 0; id < graph.size(); ++id) {
    ir::Node& node = graph.nodes[id];
    if (last_use[id] == ir::no_node) continue;
    if (node.op == Op::input) {
      result.weights.push_back(node.get<ir::InputAttributes>().index);
      renamed[id] = result.preparation.add_input("", InputKind::constant, node.type);
      continue;
    }
    for (NodeId& operand : node.operands) operand = renamed[operand];
    renamed[id] = result.preparation.add(node.op, std::move(node.operands),
                                         std::move(node.attributes), node.origin);
  }
  for (const NodeId id : prepared) result.preparation.add_output("", renamed[id]);
  return result;
}

/// Such steps come and go with the size of a batch, and leave the value as it was.
bool keeps_bytes(const ir::Graph& graph, const ir::Node& node) {
  return (node.op == Op::reshape || node.op == Op::broadcast) &&
         node.type.shape.elements() == graph[node.operands[0]].type.shape.elements();
}

StoredWeights check_weights(ir::Graph graph, const WeightCheck& holds) {
  const std::vector<Fixed> fixed = find_fixed(graph);
  Builder builder(graph, {});
  std::vector<NodeId> checks;
  for (NodeId id = 0; id < std::ssize(fixed); ++id) {
    if (!gains_from_finite_weights(graph, graph[id])) continue;
    const NodeId weights = graph[id].operands[1];
    const ir::TensorType type = builder.type(weights);
    if (!fixed[weights].is_fixed) continue;
    const NodeId sizes = builder.add(Op::abs, {builder.reshape(weights, {type.shape.elements()})});
    checks.push_back(builder.add(
        Op::less, {builder.reduce(ir::Reduction::max, sizes, {0}),
                   builder.full({type.dtype, {}}, std::numeric_limits<double>::infinity())}));
  }
  return !checks.empty() && holds(extract(std::move(graph), checks)) ? StoredWeights::finite
                                                                     : StoredWeights::unknown;
}

bool has_weights(const ir::Graph& graph) {
  return std::ranges::any_of(graph.inputs, is_stored);
}

ir::Graph raised(const ir::Graph& graph) {
  return inline_gelus(raise(inline_calls(graph)));
}

/// A library's weights file is known by a digest of primitives.
ir::Graph without_fixed_algorithms(ir::Graph graph) {
  if (std::ranges::none_of(graph.nodes, algorithm_of)) return graph;
  const std::vector<Fixed> fixed = find_fixed(graph);
  return inline_calls(
      rewrite_with_names(graph, [&](Builder& builder, NodeId id, std::span<const NodeId> renamed) {
        if (!fixed[id].is_fixed || algorithm_of(graph[id]) == nullptr) return ir::no_node;
        std::vector<NodeId> operands = graph[id].operands;
        for (NodeId& operand : operands) operand = renamed[operand];
        return expand_composite(builder, graph[id], operands);
      }));
}

std::optional<PreparedGraph> split(ir::Graph rest) {
  const std::vector<NodeId> prepared = choose_prepared(rest);
  if (prepared.empty()) return std::nullopt;

  PreparedGraph result = extract(rest, prepared);
  for (const NodeId id : prepared) {
    ir::Node& node = rest.nodes[id];
    node.op = Op::input;
    node.operands.clear();
    node.attributes = ir::InputAttributes{static_cast<int>(rest.inputs.size()), node.type};
    rest.inputs.push_back({"", InputKind::constant, id, nullptr});
  }
  result.rest = remove_dead_code(std::move(rest));
  return result;
}

}  // namespace

std::optional<PreparedGraph> split_preparation(const ir::Graph& graph, const WeightForms& forms,
                                               const WeightCheck& holds) {
  if (!has_weights(graph)) return std::nullopt;
  ir::Graph named = raised(graph);
  const Layout layout = layout_with(forms.products, forms.layout, named);
  const StoredWeights stored =
      moves_channels_itself(layout) &&
              std::ranges::count(named.nodes, Op::composite, &ir::Node::op) > 0
          ? check_weights(named, holds)
          : StoredWeights::unknown;
  return split(
      pair_weights(inline_calls(lay_out(std::move(named), layout, stored)), forms.products));
}

std::optional<PreparedGraph> split_for_library(const ir::Graph& graph, const WeightForms& forms) {
  if (!has_weights(graph)) return std::nullopt;
  ir::Graph named = without_fixed_algorithms(raised(graph));
  const Layout layout = layout_with(forms.products, forms.layout, named);
  return split(pair_weights(
      lay_out(std::move(named), layout, StoredWeights::unknown, forms.arranged), forms.products));
}

Hash digest_of(ir::Graph preparation) {
  // Version 1 of the weights file has this number for it.
  for (ir::Node& node : preparation.nodes) {
    if (node.op == Op::keep) node.op = Op::stop_gradient;
  }
  return hash_of(preparation);
}

std::vector<Hash> recipes_of(const ir::Graph& preparation, std::span<const Hash> weights) {
  std::vector<Hash> of_nodes;
  of_nodes.reserve(preparation.size());
  for (const ir::Node& node : preparation.nodes) {
    if (keeps_bytes(preparation, node)) {
      of_nodes.push_back(of_nodes[node.operands[0]]);
      continue;
    }
    Hasher hasher;
    hasher.add_all(node.op, node.type.dtype, node.operands.size());
    for (const NodeId operand : node.operands)
      hasher.add_all(of_nodes[operand], preparation[operand].type);
    if (node.op == Op::input) {
      hasher.add(weights[node.get<ir::InputAttributes>().index]);
    } else {
      ir::hash_attributes(hasher, node.attributes);
    }
    of_nodes.push_back(hasher.finish());
  }
  std::vector<Hash> recipes;
  recipes.reserve(preparation.outputs.size());
  for (const ir::Output& output : preparation.outputs) recipes.push_back(of_nodes[output.node]);
  return recipes;
}

}  // namespace sinter::passes
