#pragma once

#include "graph/graph.h"

namespace sinter::passes {

/// Concatenations that each extend the one before, as in a densely connected network, become the
/// starts of one tensor, into which each part is copied once.
ir::Graph grow_concatenations(ir::Graph graph);

}  // namespace sinter::passes
