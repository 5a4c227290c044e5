#include "passes/fusion/group_graph.h"

#include <algorithm>
#include <limits>
#include <unordered_set>

namespace sinter::passes {
namespace {

/// Keeps fusion linear in the size of the graph.
constexpr std::size_t max_search = 512;

}  // namespace

void GroupGraph::add(const std::set<int>& producers) {
  const auto group = static_cast<int>(vertices_.size());
  vertices_.push_back({group, producers, {}});
  for (const int producer : producers) vertices_[producer].consumers.insert(group);
}

std::vector<int> GroupGraph::between(int start, int end, std::set<int> Vertex::* edges,
                                     std::size_t limit) const {
  const auto [low, high] = std::minmax(vertices_[start].order, vertices_[end].order);
  std::vector<int> reached{start};
  std::unordered_set<int> seen;
  for (std::size_t next = 0; next < reached.size() && seen.size() <= limit; ++next) {
    for (const int group : vertices_[reached[next]].*edges) {
      // One group may have thousands of consumers, and is offered to each of them.
      if (seen.size() > limit) break;
      const int order = vertices_[group].order;
      if (order > low && order < high && seen.insert(group).second) reached.push_back(group);
    }
  }
  reached.erase(reached.begin());
  return reached;
}

GroupGraph::Path GroupGraph::indirect_path(int a, int b) const {
  if (vertices_[a].order > vertices_[b].order) std::swap(a, b);
  const std::vector<int> after = between(a, b, &Vertex::consumers, max_search);
  if (std::any_of(after.begin(), after.end(),
                  [&](int group) { return consumers(group).contains(b); })) {
    return Path::through_another;
  }
  if (after.size() > max_search ||
      between(b, a, &Vertex::producers, max_search).size() > max_search) {
    return Path::too_far;
  }
  return Path::none;
}

void GroupGraph::merge(int kept, int absorbed) {
  const bool kept_is_first = vertices_[kept].order < vertices_[absorbed].order;
  const int first = kept_is_first ? kept : absorbed;
  const int last = kept_is_first ? absorbed : kept;
  const auto sorted_between = [&](int start, int end, std::set<int> Vertex::* edges) {
    std::vector<int> groups = between(start, end, edges, std::numeric_limits<std::size_t>::max());
    std::sort(groups.begin(), groups.end(),
              [&](int a, int b) { return vertices_[a].order < vertices_[b].order; });
    return groups;
  };
  // The affected groups trade places: what the last needs, then the pair, then what needs the
  // first.
  std::vector<int> moved = sorted_between(last, first, &Vertex::producers);
  moved.insert(moved.end(), {kept, absorbed});
  for (const int group : sorted_between(first, last, &Vertex::consumers)) moved.push_back(group);
  std::vector<int> places;
  places.reserve(moved.size());
  for (const int group : moved) places.push_back(vertices_[group].order);
  std::sort(places.begin(), places.end());
  for (std::size_t i = 0; i < moved.size(); ++i) vertices_[moved[i]].order = places[i];

  const auto hand_over = [&](std::set<int> Vertex::* edges, std::set<int> Vertex::* back) {
    for (const int other : vertices_[absorbed].*edges) {
      (vertices_[other].*back).erase(absorbed);
      if (other == kept) continue;
      (vertices_[other].*back).insert(kept);
      (vertices_[kept].*edges).insert(other);
    }
    (vertices_[absorbed].*edges).clear();
  };
  hand_over(&Vertex::producers, &Vertex::consumers);
  hand_over(&Vertex::consumers, &Vertex::producers);
}

}  // namespace sinter::passes
