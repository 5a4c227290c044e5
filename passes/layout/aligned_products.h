#pragma once

#include "graph/graph.h"

namespace sinter::passes {

/// Tensor cores are several times as fast if each row in memory is a multiple of 16 bytes. This
/// pads large products of half types with zeros to make that so, and slices their results.
ir::Graph align_products(ir::Graph graph);

}  // namespace sinter::passes
