#pragma once

#include "graph/graph.h"

namespace sinter::passes {

/// Where only a few elements of a few long sorted rows are gathered, as for a median, finds them by
/// counting digits, and sorts nothing. That pays where histograms are made as fast as memory is
/// read.
ir::Graph select_ranks(ir::Graph graph);

}  // namespace sinter::passes
