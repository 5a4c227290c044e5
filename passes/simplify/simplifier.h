#pragma once

#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace sinter::passes {

/// Builds a graph in which every node is simplified as it is added. The operands of a node are
/// simplified already, so a rule looks one or two nodes back, and one sweep is enough.
class Simplifier {
 public:
  ir::Graph run(const ir::Graph& graph);

  /// Stays valid while nodes are added.
  const ir::Node& operator[](ir::NodeId id) const { return nodes_[id]; }
  /// The value of every element of `id`, if it is a literal or a broadcast of one.
  std::optional<ir::Scalar> uniform_value(ir::NodeId id) const;

  /// A node with the value that these describe: a new one, an earlier one, or a simpler one.
  ir::NodeId add(ir::Op op, std::vector<ir::NodeId> operands, ir::Attributes attributes = {});
  ir::NodeId full(const Shape& shape, ir::Scalar value);
  ir::NodeId reshape(ir::NodeId id, const Shape& shape);
  ir::NodeId broadcast(ir::NodeId id, const Shape& shape);

 private:
  ir::NodeId apply_rules(const ir::Node& node);
  ir::NodeId find_or_append(ir::Node node);

  std::deque<ir::Node> nodes_;
  std::unordered_map<Hash, ir::NodeId> known_;
  ir::Origin origin_;
};

/// The rules. Each takes a node that is about to be added, and gives what stands for it, or
/// `no_node`. The first comes first, so that the others never see an empty tensor.
ir::NodeId simplify_empty(Simplifier& graph, const ir::Node& node);
ir::NodeId simplify_elementwise(Simplifier& graph, const ir::Node& node);
ir::NodeId simplify_view(Simplifier& graph, const ir::Node& node);
ir::NodeId simplify_gather(Simplifier& graph, const ir::Node& node);
ir::NodeId simplify_other(Simplifier& graph, const ir::Node& node);

/// `shape` with leading extents of 1, up to `rank`.
inline Shape with_rank(Shape shape, int rank) {
  while (shape.rank() < rank) shape.insert(0, 1);
  return shape;
}

/// Whether `region` is all of `shape`, in order.
bool is_whole(const ir::SliceAttributes& region, const Shape& shape);

}  // namespace sinter::passes
