#pragma once

#include <cstdint>
#include <set>
#include <vector>

namespace sinter::passes {

/// Which groups need which, kept free of cycles as groups merge. It maintains a topological order,
/// so that a search for a cycle visits only the groups between the two ends.
class GroupGraph {
 public:
  enum class Path : std::uint8_t { none, through_another, too_far };

  /// Groups are numbered as they are added, and must be added after their `producers`.
  void add(const std::set<int>& producers);
  const std::set<int>& producers(int group) const { return vertices_[group].producers; }
  const std::set<int>& consumers(int group) const { return vertices_[group].consumers; }

  /// Whether one of the two needs the other by way of a third, which rules out merging them.
  Path indirect_path(int a, int b) const;
  /// Makes `absorbed` a part of `kept`. There must be no indirect path between them.
  void merge(int kept, int absorbed);

 private:
  struct Vertex {
    int order = 0;
    std::set<int> producers;
    std::set<int> consumers;
    mutable std::uint64_t last_search = 0;  ///< The last that reached it.
  };

  struct Search {
    std::vector<int> reached;
    bool gave_up = false;
  };

  /// The groups that can be reached from `start` along `edges` and lie before `end` in that
  /// direction. It gives up once it has more than `limit`, or has looked at far more.
  Search between(int start, int end, std::set<int> Vertex::* edges, std::size_t limit) const;

  std::vector<Vertex> vertices_;
  std::vector<int> in_order_;  ///< The group that has each order.
  mutable std::uint64_t searches_ = 0;
};

}  // namespace sinter::passes
