#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "passes/rewriter.h"

namespace sinter::passes {

/// An f32 matrix in panels of `panel_columns`, the last of which is filled up with zeros.
struct PackedWeight {
  int source = 0;  ///< The input that it is made from.
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  bool is_transposed = false;  ///< The source is [columns, depth].

  friend bool operator==(const PackedWeight&, const PackedWeight&) = default;
};

struct PackedGraph {
  /// It takes the inputs that the graph had, and then `weights`.
  ir::Graph graph;
  std::vector<PackedWeight> weights;
};

/// Has products read their right operand in panels, where that is an input that `may_pack` allows
/// and nothing then reads. `graph` has no composites. Gives nothing if there is no such product.
std::optional<PackedGraph> use_packed_weights(const ir::Graph& graph,
                                              const std::function<bool(int input)>& may_pack);

/// The input of which `id` is the matrix, or a batch of copies.
std::optional<PackedWeight> find_matrix(const ir::Graph& graph, ir::NodeId id);

/// `left` times a matrix of `columns`, which lies as [panels, depth, `panel_columns`].
ir::NodeId multiply_by_panels(Builder& builder, ir::NodeId left, ir::NodeId panels,
                              const Dim& columns);

}  // namespace sinter::passes
