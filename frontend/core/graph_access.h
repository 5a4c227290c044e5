#pragma once

#include <sinter/graph.h>

#include "graph/graph.h"

namespace sinter::frontend {

struct GraphAccess {
  /// The values of its constants, parameters and state may be on any device.
  static const ir::Graph& get(const Graph& graph);
  /// `graph` must be valid, and have a value for each constant, parameter and state. The state
  /// starts on `device`.
  static Graph make(ir::Graph graph, Device device);
  /// The same, on the default device.
  static Graph make(ir::Graph graph);
};

}  // namespace sinter::frontend
