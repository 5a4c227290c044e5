#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace sinter::passes::autodiff {

/// A graph together with its derivative in forward mode.
struct Linearized {
  /// Inputs: the original ones, then a tangent for each chosen one. Outputs: the original ones.
  ir::Graph graph;
  /// The nodes that stand for the original graph's, in order.
  std::vector<ir::NodeId> primal_nodes;
  /// For each output; `no_node` where it is zero.
  std::vector<ir::NodeId> output_tangents;
};

/// `graph` has no composites.
Linearized linearize(const ir::Graph& graph, std::span<const int> chosen);

}  // namespace sinter::passes::autodiff
