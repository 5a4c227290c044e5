#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace sinter::passes {

/// Replaces every composite, at any depth, by its body. The new nodes take the composite's origin.
ir::Graph inline_composites(const ir::Graph& graph);

/// The same, and also replaces the control ops that matter only to derivatives: `custom_vjp`, and a
/// `checkpoint` that is not isolated.
ir::Graph inline_calls(const ir::Graph& graph);

/// Adds a copy of `node` that has `operands` to some graph.
using CopyNode = std::function<ir::NodeId(const ir::Node& node, std::vector<ir::NodeId> operands)>;

/// Passes the body of the composite `call` through `copy`, and gives the node of its result.
/// Composites within the body are expanded too.
ir::NodeId expand_composite(const ir::Node& call, std::span<const ir::NodeId> arguments,
                            const CopyNode& copy);

}  // namespace sinter::passes
