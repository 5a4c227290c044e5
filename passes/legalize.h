#pragma once

#include "graph/graph.h"

namespace sinter::passes {

/// Rewrites what no schedule takes as it is. A product of integers, or one of depth 1, becomes a
/// sum of multiplications; so does one with a vector, as it then streams its matrix
/// without packing it. A concatenation of many parts becomes a chain of slice updates, and a
/// scatter that sums halves does so in f32. Running reductions all go forwards.
ir::Graph legalize(const ir::Graph& graph);

}  // namespace sinter::passes
