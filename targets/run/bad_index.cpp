#include "targets/run/bad_index.h"

namespace sinter::targets {
namespace {

bool takes_indices(const ir::Node& outermost) {
  std::vector<const ir::Node*> waiting{&outermost};
  while (!waiting.empty()) {
    const ir::Node& node = *waiting.back();
    waiting.pop_back();
    if (node.op == ir::Op::gather || node.op == ir::Op::scatter) return true;
    if (node.op != ir::Op::composite) continue;
    for (const ir::Node& inner : node.get<ir::CompositeAttributes>().body->nodes) {
      waiting.push_back(&inner);
    }
  }
  return false;
}

}  // namespace

std::vector<ir::NodeId> find_suspects(const ir::Graph& graph) {
  std::vector<ir::NodeId> suspects;
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (takes_indices(graph[id])) suspects.push_back(id);
  }
  return suspects;
}

}  // namespace sinter::targets
