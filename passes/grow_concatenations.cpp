#include "passes/grow_concatenations.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/liveness.h"
#include "passes/bodies.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

struct Link {
  NodeId node = ir::no_node;
  /// How many of its first operands the link before it holds.
  std::size_t shared = 0;
};
using Chain = std::vector<Link>;

int axis_of(const ir::Node& node) {
  return node.get<ir::AxisAttributes>().axis;
}

/// How many of the first operands of `later` make up `earlier`, if they do.
std::size_t shared_operands(const ir::Graph& graph, NodeId earlier, const ir::Node& later) {
  const Nodes& parts = graph[earlier].operands;
  if (axis_of(graph[earlier]) != axis_of(later)) return 0;
  if (later.operands[0] == earlier) return 1;
  const bool starts_so = parts.size() < later.operands.size() &&
                         std::equal(parts.begin(), parts.end(), later.operands.begin());
  return starts_so ? parts.size() : 0;
}

/// What reads a link must be done before the next is written, or that would need a copy of it all.
std::vector<Chain> find_chains(const ir::Graph& graph, bool is_in_place) {
  constexpr std::size_t least_links = 3;
  const std::vector<NodeId> last_use = ir::last_uses(graph);
  std::vector<Chain> chains;
  std::unordered_map<NodeId, std::size_t> starting_with;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (node.op != Op::concatenate || !node.type.shape[axis_of(node)].is_constant()) continue;
    const auto known = starting_with.find(node.operands[0]);
    std::size_t number = known != starting_with.end() ? known->second : chains.size();
    const NodeId last = number < chains.size() ? chains[number].back().node : ir::no_node;
    const std::size_t shared = last != ir::no_node && (!is_in_place || last_use[last] <= id)
                                   ? shared_operands(graph, last, node)
                                   : 0;
    if (shared == 0) {
      number = chains.size();
      chains.emplace_back();
    }
    chains[number].push_back({id, shared});
    starting_with[id] = starting_with[node.operands[0]] = number;
  }
  std::erase_if(chains, [](const Chain& chain) { return chain.size() < least_links; });
  return chains;
}

}  // namespace

ir::Graph grow_concatenations(ir::Graph graph) {
  if (std::ranges::count(graph.nodes, Op::concatenate, &ir::Node::op) < 2) return graph;
  // A gradient reads each link again at the end, so there each is a copy of the last, and more.
  const bool is_in_place = std::ranges::none_of(
      graph.nodes, [](const ir::Node& node) { return node.origin.is_backward; });
  const std::vector<Chain> chains = find_chains(graph, is_in_place);
  std::map<NodeId, std::pair<std::size_t, std::size_t>> links;
  for (std::size_t number = 0; number < chains.size(); ++number) {
    for (const Link& link : chains[number]) links[link.node] = {number, link.shared};
  }
  if (links.empty()) return graph;
  Nodes wholes(chains.size(), ir::no_node);
  return rewrite_with_names(
      graph, [&](Builder& builder, NodeId id, std::span<const NodeId> renamed) {
        if (!links.contains(id)) return ir::no_node;
        const auto [number, shared] = links.at(id);
        const ir::TensorType& type = graph[chains[number].back().node].type;
        const int axis = axis_of(graph[id]);
        NodeId& whole = wholes[number];
        if (!is_in_place) {
          Nodes parts = shared == 0 ? Nodes() : Nodes{whole};
          for (const NodeId part : part_of(graph[id].operands, shared))
            parts.push_back(renamed[part]);
          return whole = builder.add(Op::concatenate, parts, graph[id].attributes);
        }
        if (shared == 0) whole = builder.full(type, 0);
        Dim filled = 0;
        for (std::size_t i = 0; const NodeId part : graph[id].operands) {
          const Dim extent = graph[part].type.shape[axis];
          if (i++ >= shared)
            whole = builder.add(Op::slice_update, {whole, renamed[part]},
                                slice_along(type.shape, axis, filled, extent));
          filled = filled + extent;
        }
        return builder.add(Op::slice, {whole}, slice_along(type.shape, axis, 0, filled));
      });
}

}  // namespace sinter::passes
