#include <algorithm>

#include "graph/control.h"
#include "passes/claims/operands.h"
#include "targets/plan/planner.h"

namespace sinter::targets {

Procedure plan_claim(const ir::Graph& graph, const passes::FusedGroup& group) {
  const ir::Node& node = graph[group.opaque->node];
  ClaimCall call{*passes::claim_of(node)};
  const auto tensor = [](const Buffer& buffer, const ir::TensorType& type,
                         std::vector<Dim> strides) {
    return StridedTensor{
        buffer, type.dtype, {type.shape.begin(), type.shape.end()}, std::move(strides)};
  };
  for (int index = 0; index < std::ssize(node.operands); ++index) {
    const ir::TensorType& type = graph[node.operands[index]].type;
    passes::StridedView view = passes::view_of_operand(graph, node, index);
    call.operands.push_back(
        tensor({Buffer::Allocation::input, index, view.offset * size_of(type.dtype)}, type,
               std::move(view.strides)));
  }
  Procedure procedure;
  const std::vector<ir::NodeId> wanted = group.writes();
  for (const ir::TensorType& type : ir::result_types(node.op, node.attributes)) {
    const auto found = std::ranges::find_if(wanted, [&](ir::NodeId result) {
      return graph[result].get<ir::ResultAttributes>().index == std::ssize(call.results);
    });
    const Buffer buffer =
        found == wanted.end()
            ? procedure.reserve(type.bytes())
            : Buffer{Buffer::Allocation::result, static_cast<int>(found - wanted.begin()), 0};
    call.results.push_back(tensor(buffer, type, passes::dense_strides(type.shape)));
  }
  procedure.steps.emplace_back(std::move(call));
  return procedure;
}

}  // namespace sinter::targets
