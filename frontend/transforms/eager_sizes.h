#pragma once

#include <vector>

#include "frontend/core/lazy_node.h"
#include "frontend/transforms/substitute.h"

/// Outside a trace every tensor has a constant shape. So whatever decides a size is evaluated while
/// a graph is recorded, and branches and loops whose sizes vary are followed on the host.
namespace sinter::frontend {

/// The outputs of `graph`. `sizes` has the found sizes that it needs, and gains those it defines.
std::vector<Tensor> record_with_sizes(const ir::Graph& graph, const std::vector<Tensor>& inputs,
                                      Substitution& sizes);
/// The same for the results of one control op.
std::vector<Tensor> record_with_sizes(const ir::Node& call, const std::vector<Tensor>& operands,
                                      Substitution& sizes);

}  // namespace sinter::frontend
