#pragma once

#include "graph/graph.h"

namespace sinter::passes {

/// Leaves only the sorts that kernels take: values of 32 or 64 bits, and positions by keys of 32.
/// Where the first few of a long row are wanted, most of it is ruled out before anything is sorted.
ir::Graph lower_sorts(ir::Graph graph);

}  // namespace sinter::passes
