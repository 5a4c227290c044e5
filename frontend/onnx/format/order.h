#pragma once

#include "frontend/onnx/format/model.h"

namespace sinter::onnx {

/// Drops the nodes that no output needs, puts the others after those that they read, and fills in
/// `captures`. Subgraphs must be ordered already. Throws for a cycle, or a name defined twice.
void order_nodes(GraphProto& graph);

}  // namespace sinter::onnx
