#pragma once

#include "graph/graph.h"

namespace sinter::passes {

/// Merges equal nodes, folds literals, joins and drops views that change nothing, and removes dead
/// code. Results keep their bits, NaNs and signed zeros included. Inputs and outputs keep their
/// order, used or not. No node that is left has a constant size of 0, other than inputs and
/// broadcast literals, and none but an output uses such a node.
ir::Graph simplify(const ir::Graph& graph);

}  // namespace sinter::passes
