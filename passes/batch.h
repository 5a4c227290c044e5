#pragma once

#include <vector>

#include "graph/graph.h"

namespace sinter::passes {

/// A graph that computes `graph` for each of `size` lanes. The inputs that `is_batched` marks, and
/// all the outputs, have a new first axis over the lanes. What follows from the other inputs alone
/// is computed once. Composites are inlined.
ir::Graph batch(const ir::Graph& graph, const std::vector<bool>& is_batched, const Dim& size);

}  // namespace sinter::passes
