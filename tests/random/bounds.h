#pragma once

#include <vector>

#include "graph/graph.h"
#include "tests/random/range.h"

namespace sinter::tests {

/// A range for each element of a tensor, in row-major order.
using Ranges = std::vector<Range>;

Ranges ranges_of(const ir::Storage& host, DType dtype, std::int64_t elements);

/// Evaluates `graph` in interval arithmetic. Whatever a right implementation gives for inputs in
/// these ranges lies in those of the outputs. `bindings` gains the sizes that it defines, which
/// must not be in doubt. For the body of an attention, `of_attention` is its dtype, to which tensor
/// cores round the computed factors of its products.
std::vector<Ranges> bound(const ir::Graph& graph, std::vector<Ranges> inputs,
                          ir::Bindings& bindings, FloatRules rules,
                          std::optional<DType> of_attention = std::nullopt);

}  // namespace sinter::tests
