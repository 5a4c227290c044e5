#include "targets/program/bad_index.h"

#include <algorithm>

#include "graph/support/fail.h"

namespace sinter::targets {

std::vector<ir::NodeId> find_suspects(const ir::Graph& graph) {
  std::vector<ir::NodeId> suspects;
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (ir::checks_indices(graph[id].op, graph[id].attributes)) suspects.push_back(id);
  }
  return suspects;
}

std::vector<ir::Suspect> suspects_at(const ir::Graph& graph, const std::vector<ir::NodeId>& nodes) {
  std::vector<ir::Suspect> suspects;
  suspects.reserve(nodes.size());
  for (const ir::NodeId id : nodes) suspects.emplace_back(graph[id], id);
  return suspects;
}

std::vector<ir::Suspect> all_suspects(const ir::Graph& graph) {
  return ir::with_those_in_bodies(suspects_at(graph, find_suspects(graph)), graph.size());
}

void raise_bad_index(const std::vector<ir::Suspect>& suspects, const Status& status) {
  const auto number = static_cast<ir::NodeId>(status.word - 1);
  const auto blamed = std::ranges::find(suspects, number, &ir::Suspect::number);
  if (blamed == suspects.end()) fail_internal("a kernel blames node {} for a bad index", number);
  const auto [index, extent_plus_one] = status.report;
  if (extent_plus_one == 0) throw Error(blamed->message());
  throw Error(blamed->message(ir::BadIndex{std::to_string(index), extent_plus_one - 1}));
}

}  // namespace sinter::targets
