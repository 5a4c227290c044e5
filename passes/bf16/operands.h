#pragma once

#include "graph/graph.h"
#include "passes/bf16/products.h"
#include "passes/layout/channels_last.h"

/// These passes only decide how the operands of products lie in memory. The products stay plain
/// ones, and the rules that schedule a kernel find its pairs (schedulers/rules/cpu/pairs.h).
namespace sinter::passes {

/// `layout`, without Winograd's method if `graph` has convolutions that `products` takes. Its sums
/// of inputs would have to be rounded.
Layout layout_with(Bf16Products products, Layout layout, const ir::Graph& graph);

/// Has stored right operands kept as bf16 in panels, with each two steps of the depth side by side.
/// For a graph that is laid out, and whose weights are about to be prepared.
ir::Graph pair_weights(ir::Graph graph, Bf16Products products);

/// Has operands stored as bf16, and widened only after the views through which they are read. The
/// result must not be simplified.
ir::Graph narrow_operands(ir::Graph graph, Bf16Products products);

}  // namespace sinter::passes
