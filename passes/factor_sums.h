#pragma once

#include "graph/graph.h"

namespace sinter::passes {

/// In the column sums that reverse mode made, moves the factors that are the same all down a column
/// out of the sum, and adds up each term that has one by itself. The gradient of a norm then reads
/// its operands once for all its sums, and none of those waits for another.
ir::Graph factor_sums(const ir::Graph& graph);

}  // namespace sinter::passes
