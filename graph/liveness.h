#pragma once

#include <vector>

#include "graph/graph.h"

namespace sinter::ir {

enum class Effects : std::uint8_t { are_needed, are_dead };

/// For each node, the last node that needs it on the way to an output or an effect: `graph.size()`
/// for an output, and `no_node` for dead code.
inline std::vector<NodeId> last_uses(const Graph& graph, Effects rule = Effects::are_needed) {
  std::vector<NodeId> last_use(graph.size(), no_node);
  for (const Output& output : graph.outputs) last_use[output.node] = graph.size();
  for (NodeId id = graph.size(); id-- > 0;) {
    if (last_use[id] == no_node) {
      if (rule == Effects::are_dead || !has_effect(graph[id].op, graph[id].attributes)) continue;
      last_use[id] = id;
    }
    for (const NodeId operand : graph[id].operands) {
      if (last_use[operand] == no_node) last_use[operand] = id;
    }
  }
  return last_use;
}

}  // namespace sinter::ir
