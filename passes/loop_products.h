#pragma once

#include "graph/graph.h"

/// A step of a recurrent layer multiplies a few rows by a matrix that all steps share, and so takes
/// as long as reading that matrix does.
namespace sinter::passes {

/// Where the rows are an element of a sequence, multiplies those of all steps at once, before the
/// scan. A gradient does so to compute its steps again.
ir::Graph hoist_products(ir::Graph graph);

/// Cuts each such matrix into panels before the scan, so that no step packs it.
ir::Graph pack_before_loops(ir::Graph graph);

}  // namespace sinter::passes
