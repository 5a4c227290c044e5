#include "passes/fusion/run_order.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "graph/support/fail.h"
#include "graph/types/symbolic.h"
#include "passes/fusion/exchanges.h"

namespace sinter::passes {

using ir::NodeId;

namespace {

/// For each group, the first of `exchanges` that needs it, or else their number.
std::vector<int> deadlines(const std::vector<FusedGroup>& groups, const std::vector<int>& writer,
                           const std::vector<int>& exchanges) {
  const auto never = static_cast<int>(exchanges.size());
  std::vector<int> deadline(groups.size(), never);
  for (int number = 0; number < never; ++number) {
    for (std::vector pending{exchanges[number]}; !pending.empty();) {
      const int group = pending.back();
      pending.pop_back();
      if (group == none || deadline[group] != never) continue;
      deadline[group] = number;
      for (const NodeId node : groups[group].reads()) pending.push_back(writer[node]);
      for (const NodeId node : groups[group].definers) pending.push_back(writer[node]);
    }
  }
  return deadline;
}

/// How many more bytes each group would free than it fills, if it ran next.
class Savings {
 public:
  Savings(const ir::Graph& graph, const std::vector<FusedGroup>& groups,
          const std::vector<int>& writer, const std::vector<NodeId>& outputs)
      : graph_(graph), groups_(groups), readers_(graph.size()), bytes_(groups.size()) {
    for (int group = 0; group < std::ssize(groups); ++group) {
      for (const NodeId node : groups[group].writes()) bytes_[group] -= bytes_of(node);
      for (const NodeId node : groups[group].reads()) {
        if (writer[node] != none) readers_[node].insert(group);
      }
    }
    for (const NodeId node : outputs) readers_[node].clear();
    for (NodeId node = 0; node < graph.size(); ++node) {
      if (readers_[node].size() == 1) bytes_[*readers_[node].begin()] += bytes_of(node);
    }
  }

  bool frees_memory(int group) const { return bytes_[group] > 0; }

  /// Returns the groups that have become the last to read something.
  std::vector<int> run(int group) {
    std::vector<int> changed;
    for (const NodeId node : groups_[group].reads()) {
      if (readers_[node].erase(group) == 0 || readers_[node].size() != 1) continue;
      bytes_[changed.emplace_back(*readers_[node].begin())] += bytes_of(node);
    }
    return changed;
  }

 private:
  double bytes_of(NodeId node) const {
    return static_cast<double>(ir::estimate(graph_[node].type.bytes()));
  }

  const ir::Graph& graph_;
  const std::vector<FusedGroup>& groups_;
  std::vector<std::set<int>> readers_;
  std::vector<double> bytes_;
};

}  // namespace

std::vector<int> run_order(const ir::Graph& graph, const std::vector<FusedGroup>& groups,
                           const std::vector<NodeId>& outputs) {
  const auto count = static_cast<int>(groups.size());
  std::vector<int> writer(graph.size(), none);
  std::vector<int> overwriter(graph.size(), none);
  for (int group = 0; group < count; ++group) {
    for (const NodeId node : groups[group].writes()) writer[node] = group;
    if (const auto& base = groups[group].base) overwriter[*base] = group;
    if (const auto& opaque = groups[group].opaque) writer[opaque->node] = group;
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
  std::vector<int> exchanges;
  for (int group = 0; group < count; ++group) {
    if (communicates(graph, groups[group])) {
      if (!exchanges.empty()) {
        ++waits[group].for_producers;
        waits[exchanges.back()].consumers.push_back(group);
      }
      exchanges.push_back(group);
    }
    for (const NodeId node : groups[group].definers) {
      ++waits[group].for_producers;
      waits[writer[node]].consumers.push_back(group);
    }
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

  // Groups that would rather wait sort last. Of the others, those that free memory go first.
  using Rank = std::tuple<bool, int, bool, int>;
  std::set<Rank> ready;
  std::vector<Rank> ranks(count, {false, 0, false, none});
  const std::vector<int> deadline = deadlines(groups, writer, exchanges);
  Savings savings(graph, groups, writer, outputs);
  // To read a size waits for the device, so those that can be are read together, and late.
  std::vector<int> ready_sizes;
  const auto make_ready = [&](int group) {
    const auto& opaque = groups[group].opaque;
    if (opaque && graph[opaque->node].op == ir::Op::size) return ready_sizes.push_back(group);
    ranks[group] = {waits[group].for_readers > 0, deadline[group], !savings.frees_memory(group),
                    group};
    ready.insert(ranks[group]);
  };
  const auto rank_again = [&](int group) {
    if (ready.erase(ranks[group]) > 0) make_ready(group);
  };
  for (int group = 0; group < count; ++group) {
    if (waits[group].for_producers == 0) make_ready(group);
  }
  std::vector<int> order;
  const auto run = [&](int group) {
    order.push_back(group);
    for (const int other : waits[group].overwriters) {
      if (--waits[other].for_readers == 0) rank_again(other);
    }
    for (const int other : savings.run(group)) rank_again(other);
    for (const int consumer : waits[group].consumers) {
      if (--waits[consumer].for_producers == 0) make_ready(consumer);
    }
  };
  while (!ready.empty() || !ready_sizes.empty()) {
    if (!ready_sizes.empty() && (ready.empty() || std::get<0>(*ready.begin()))) {
      std::ranges::for_each(std::exchange(ready_sizes, {}), run);
    } else {
      run(std::get<3>(ready.extract(ready.begin()).value()));
    }
  }
  if (order.size() != groups.size()) fail_internal("fusion made a cycle");
  return order;
}

}  // namespace sinter::passes
