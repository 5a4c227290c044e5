#include "passes/fusion/group_graph.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace sinter::passes {
namespace {

/// These keep fusion linear in the size of the graph: the groups that a search may reach, and the
/// edges that it may look along for each of those.
constexpr std::size_t max_search = 512;
constexpr std::size_t looks_for_a_group = 32;

}  // namespace

void GroupGraph::add(const std::set<int>& producers) {
  const auto group = static_cast<int>(vertices_.size());
  vertices_.push_back({group, producers, {}});
  in_order_.push_back(group);
  for (const int producer : producers) vertices_[producer].consumers.insert(group);
}

GroupGraph::Search GroupGraph::between(int start, int end, std::set<int> Vertex::* edges,
                                       std::size_t limit) const {
  const int low = std::min(vertices_[start].order, vertices_[end].order);
  const int high = std::max(vertices_[start].order, vertices_[end].order);
  ++searches_;
  Search search;
  std::size_t looks = 0;
  const auto look_at = [&](int group, bool is_neighbour) {
    const Vertex& vertex = vertices_[group];
    if (is_neighbour && vertex.order > low && vertex.order < high &&
        std::exchange(vertex.last_search, searches_) != searches_) {
      search.reached.push_back(group);
    }
    search.gave_up = search.reached.size() > limit || ++looks / looks_for_a_group > limit;
  };
  for (std::size_t next = 0; next <= search.reached.size() && !search.gave_up; ++next) {
    const std::set<int>& neighbours =
        vertices_[next == 0 ? start : search.reached[next - 1]].*edges;
    // One group may have thousands of neighbours, and is offered to each of them.
    if (std::ssize(neighbours) > high - low) {
      for (int order = low + 1; order < high && !search.gave_up; ++order)
        look_at(in_order_[order], neighbours.contains(in_order_[order]));
    } else {
      for (auto group = neighbours.begin(); group != neighbours.end() && !search.gave_up; ++group)
        look_at(*group, true);
    }
  }
  return search;
}

GroupGraph::Path GroupGraph::indirect_path(int a, int b) const {
  if (vertices_[a].order > vertices_[b].order) std::swap(a, b);
  const Search after = between(a, b, &Vertex::consumers, max_search);
  const std::set<int>& before_b = producers(b);
  const auto was_reached = [&](int group) { return vertices_[group].last_search == searches_; };
  const auto feeds_b = [&](int group) { return before_b.contains(group); };
  if (before_b.size() < after.reached.size() ? std::ranges::any_of(before_b, was_reached)
                                             : std::ranges::any_of(after.reached, feeds_b)) {
    return Path::through_another;
  }
  if (after.gave_up || between(b, a, &Vertex::producers, max_search).gave_up) return Path::too_far;
  return Path::none;
}

void GroupGraph::merge(int kept, int absorbed) {
  const bool kept_is_first = vertices_[kept].order < vertices_[absorbed].order;
  const int first = kept_is_first ? kept : absorbed;
  const int last = kept_is_first ? absorbed : kept;
  const auto sorted_between = [&](int start, int end, std::set<int> Vertex::* edges) {
    std::vector<int> groups =
        between(start, end, edges, std::numeric_limits<std::size_t>::max()).reached;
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
  for (std::size_t i = 0; i < moved.size(); ++i) {
    vertices_[moved[i]].order = places[i];
    in_order_[places[i]] = moved[i];
  }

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
