#pragma once

#include "graph/graph.h"

namespace sinter::passes {

/// Replaces every composite, at any depth, by its body. The new nodes take the composite's origin.
ir::Graph inline_composites(const ir::Graph& graph);

}  // namespace sinter::passes
