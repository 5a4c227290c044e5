#pragma once

#include "graph/graph.h"

namespace sinter::passes {

/// Whether a matrix product that has one row or one column stays a product.
enum class VectorProducts : std::uint8_t { keep, reduce };

/// Rewrites what no schedule takes as it is. A product of integers, or one of depth 1, becomes a
/// sum of multiplications; so does one with a vector, if asked, as it then streams its matrix
/// without packing it. A concatenation of many parts becomes a chain of slice updates, and a
/// scatter that sums halves does so in f32. Running reductions all go forwards.
ir::Graph legalize(const ir::Graph& graph, VectorProducts vector_products);

}  // namespace sinter::passes
