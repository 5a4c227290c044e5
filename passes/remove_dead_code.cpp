#include "passes/remove_dead_code.h"

#include "graph/liveness.h"

namespace sinter::passes {

ir::Graph remove_dead_code(ir::Graph graph) {
  const std::vector<ir::NodeId> last_use = ir::last_uses(graph);
  std::vector<ir::NodeId> renamed(graph.size(), ir::no_node);
  ir::NodeId kept = 0;
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    ir::Node& node = graph.nodes[id];
    if (last_use[id] == ir::no_node && node.op != ir::Op::input) continue;
    for (ir::NodeId& operand : node.operands) operand = renamed[operand];
    if (kept != id) graph.nodes[kept] = std::move(node);
    renamed[id] = kept++;
  }
  graph.nodes.resize(kept);
  for (ir::Input& input : graph.inputs) input.node = renamed[input.node];
  for (ir::Output& output : graph.outputs) output.node = renamed[output.node];
  return graph;
}

}  // namespace sinter::passes
