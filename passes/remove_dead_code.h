#pragma once

#include "graph/graph.h"

namespace sinter::passes {

/// Drops the nodes that no output needs, apart from inputs. The rest keep their order.
ir::Graph remove_dead_code(ir::Graph graph);

}  // namespace sinter::passes
