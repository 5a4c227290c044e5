#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace sinter::targets {

/// The nodes of `graph` that a kernel may blame, in order.
std::vector<ir::NodeId> find_suspects(const ir::Graph& graph);

/// For a status word that blames `node`, which is `ir::describe` of a node.
inline std::string bad_index_message(const std::string& node) {
  return node + ": an index is out of range";
}

}  // namespace sinter::targets
