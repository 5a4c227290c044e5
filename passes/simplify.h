#pragma once

#include "graph/graph.h"

namespace sinter::passes {

/// Merges equal nodes, folds literals, joins and drops views that change nothing, computes
/// elementwise ops before a broadcast rather than after it, and removes dead code. Results keep
/// their bits, NaNs and signed zeros included. Inputs and outputs keep their order, used or not.
/// No node that is left has a constant size of 0, other than inputs and broadcast literals, and
/// none but an output uses such a node; indexing into an empty axis throws here.
///
/// It drops `stop_gradient`, so it runs after differentiation. It also drops the requirements of
/// the nodes that it removes, so take those from `graph` and not from the result.
ir::Graph simplify(const ir::Graph& graph);

}  // namespace sinter::passes
