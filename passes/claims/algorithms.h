#pragma once

#include <functional>

#include "graph/graph.h"

namespace sinter::passes {

/// The parameters of `node` if it is one result of an algorithm, and otherwise null.
const ir::Parameters* algorithm_of(const ir::Node& node);

/// Gives the name of the library that takes such a node of a graph, or null.
using AlgorithmTaker = std::function<const char*(const ir::Graph&, const ir::Node&)>;

/// Makes one routine of all the results of an algorithm that a library takes, and inlines the
/// others. What their bodies hold is offered in turn. A routine's body is the nodes that it
/// replaces.
ir::Graph claim_algorithms(ir::Graph graph, const AlgorithmTaker& taker);

/// The library that runs `node` if it is such a routine, and otherwise null.
const char* library_of(const ir::Node& node);

}  // namespace sinter::passes
