#pragma once

#include <functional>
#include <vector>

#include "graph/graph.h"

namespace sinter::ir::reference {

using Values = std::vector<StoragePtr>;
using RunBody = std::function<Values(const Graph& body, const Values& arguments)>;

/// All the results of a control op.
Values control(const Node& node, Values operands, const Bindings& bindings, const RunBody& run);

}  // namespace sinter::ir::reference
