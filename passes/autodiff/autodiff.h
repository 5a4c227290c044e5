#pragma once

#include <span>

#include "graph/graph.h"

/// Differentiation with respect to the inputs listed in `chosen`, which are floating. The results
/// are ordinary graphs, so the transforms nest. Both throw where they have no derivative to give.
/// Composites are inlined. Ties and kinks follow PyTorch. Derivatives of a product are exact at
/// zeros, except that from the third order on, three or more zeros give values that are not finite.
namespace sinter::passes {

/// Inputs: those of `graph`, then a tangent for each chosen input.
/// Outputs: those of `graph`, then a tangent for each (zeros for one that is not floating).
ir::Graph jvp(const ir::Graph& graph, std::span<const int> chosen);

/// Inputs: those of `graph`, then a cotangent for each output (ignored unless it is floating).
/// Outputs: those of `graph`, then a gradient for each chosen input.
ir::Graph vjp(const ir::Graph& graph, std::span<const int> chosen);

/// Makes differentiation through any output of `graph` throw, naming the literal string `what`. The
/// nodes that this adds change no value, and `simplify` removes them.
void forbid_derivatives(ir::Graph& graph, const char* what);

}  // namespace sinter::passes
