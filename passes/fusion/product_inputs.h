#pragma once

#include <vector>

#include "graph/graph.h"
#include "passes/fusion/fusion_rules.h"

namespace sinter::passes {

/// Where a vector is normalized or converted only to be multiplied by matrices, leaves that work to
/// each product. A kernel of its own would keep memory idle for longer than the work takes.
void fold_inputs_into_products(const ir::Graph& graph, const FusionRules& rules,
                               std::vector<bool>& is_root);

}  // namespace sinter::passes
