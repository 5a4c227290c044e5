#pragma once

#include <functional>
#include <vector>

#include "graph/graph.h"

namespace sinter::ir::reference {

using Values = std::vector<StoragePtr>;
/// `bindings` gains the sizes that the body defines.
using RunBody =
    std::function<Values(const Graph& body, const Values& arguments, Bindings& bindings)>;

/// All the results of a control op. `bindings` gains the sizes that it defines.
Values control(const Node& node, Values operands, Bindings& bindings, const RunBody& run);

}  // namespace sinter::ir::reference
