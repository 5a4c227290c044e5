#pragma once

#include <span>
#include <vector>

#include "graph/exchange.h"
#include "graph/graph.h"

namespace sinter::ir {

/// The oracle that every device is tested against: evaluates `graph` node by node in plain loops.
/// `inputs` holds host storage for each input of the graph, scalars included, and is never written.
/// Returns host storage for each output, which may be shared with an input or another output.
/// Nodes that no output or effect needs are skipped, though their requirements are checked. A
/// collective is an error without a `transport`.
std::vector<StoragePtr> interpret(const Graph& graph, std::span<const StoragePtr> inputs,
                                  const Bindings& bindings, const Transport& transport = nullptr);

/// One element of an elementwise op whose result has `dtype`.
Scalar evaluate_elementwise(Op op, DType dtype, std::span<const Scalar> operands);

}  // namespace sinter::ir
