#pragma once

#include "graph/claim.h"
#include "graph/graph.h"

namespace sinter::passes {

/// Null unless `node` is a call that a library claims.
const ir::Claim* claim_of(const ir::Node& node);

/// Where the elements of a node lie among those of `source`, counted in elements.
struct StridedView {
  ir::NodeId source = ir::no_node;
  Dim offset;
  std::vector<Dim> strides;
};

std::vector<Dim> dense_strides(const Shape& shape);

/// How an opaque op reads its operand number `index`. Only attention takes anything but a dense
/// buffer of the operand itself.
StridedView view_of_operand(const ir::Graph& graph, const ir::Node& call, std::size_t index);

}  // namespace sinter::passes
