#include "passes/fixed_values.h"

#include <algorithm>

namespace sinter::passes {

using ir::NodeId;
using ir::Op;

std::vector<Fixed> find_fixed(const ir::Graph& graph) {
  std::vector<Fixed> fixed(graph.size());
  for (const ir::Input& input : graph.inputs) {
    const ir::TensorType& type = graph[input.node].type;
    if (is_stored(input))
      fixed[input.node] = {true, type.bytes().value(), type.dtype == u8 || type.dtype == i8};
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (node.op == Op::input || ir::is_control(node.op) || ir::is_collective(node.op)) continue;
    fixed[id].is_fixed = std::all_of(node.operands.begin(), node.operands.end(),
                                     [&](NodeId operand) { return fixed[operand].is_fixed; }) &&
                         ir::symbols_of(node).empty();
    for (const NodeId operand : node.operands) {
      fixed[id].largest_weight = std::max(fixed[id].largest_weight, fixed[operand].largest_weight);
      fixed[id].has_codes = fixed[id].has_codes || fixed[operand].has_codes;
    }
  }
  return fixed;
}

}  // namespace sinter::passes
