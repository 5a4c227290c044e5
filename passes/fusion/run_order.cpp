#include "passes/fusion/run_order.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "graph/support/fail.h"

namespace sinter::passes {

using ir::NodeId;

std::vector<int> run_order(const ir::Graph& graph, const std::vector<FusedGroup>& groups,
                           const std::vector<NodeId>& outputs) {
  const auto count = static_cast<int>(groups.size());
  std::vector<int> writer(graph.size(), none);
  std::vector<int> overwriter(graph.size(), none);
  for (int group = 0; group < count; ++group) {
    for (const NodeId node : groups[group].writes()) writer[node] = group;
    if (const auto& base = groups[group].base) overwriter[*base] = group;
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<int>& state = graph.outputs[i].replaces;
    if (state && overwriter[graph.inputs[*state].node] == none)
      overwriter[graph.inputs[*state].node] = writer[outputs[i]];
  }

  struct Waits {
    int for_producers = 0;
    int for_readers = 0;
    std::vector<int> consumers;
    std::vector<int> overwriters;
  };
  std::vector<Waits> waits(count);
  for (int group = 0; group < count; ++group) {
    for (const NodeId node : groups[group].reads()) {
      if (writer[node] != none) {
        ++waits[group].for_producers;
        waits[writer[node]].consumers.push_back(group);
      }
      if (overwriter[node] != none && overwriter[node] != group) {
        ++waits[overwriter[node]].for_readers;
        waits[group].overwriters.push_back(overwriter[node]);
      }
    }
  }

  // Groups that would rather wait sort last.
  std::set<std::pair<bool, int>> ready;
  const auto make_ready = [&](int group) { ready.emplace(waits[group].for_readers > 0, group); };
  for (int group = 0; group < count; ++group) {
    if (waits[group].for_producers == 0) make_ready(group);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    const int group = ready.extract(ready.begin()).value().second;
    order.push_back(group);
    for (const int other : waits[group].overwriters) {
      if (--waits[other].for_readers == 0 && ready.erase({true, other}) > 0) make_ready(other);
    }
    for (const int consumer : waits[group].consumers) {
      if (--waits[consumer].for_producers == 0) make_ready(consumer);
    }
  }
  if (order.size() != groups.size()) fail_internal("fusion made a cycle");
  return order;
}

}  // namespace sinter::passes
