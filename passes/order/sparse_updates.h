#pragma once

#include "graph/graph.h"
#include "passes/fusion/fusion_rules.h"

namespace sinter::passes {

/// Finds rows that are added into zeros, as the gradient of a gather is, and arithmetic on them
/// that leaves all other rows of some tensor as they are. That is then done on those rows alone, if
/// it spares the table of zeros altogether and saves time.
///
/// It makes one assumption: a tensor to which squares are added, and whose root then divides, has
/// no element that is negative or NaN. And a -0 in another row stays one.
ir::Graph update_sparsely(ir::Graph graph, const FusionRules::Costs& costs);

}  // namespace sinter::passes
