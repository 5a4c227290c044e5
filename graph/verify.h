#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace sinter::ir {

/// Code that walks into bodies recurses, so their nesting has a limit.
inline constexpr int max_composite_nesting = 32;
/// The most nodes that a graph may have once its composites are inlined.
inline constexpr std::uint64_t max_inlined_nodes = std::uint64_t{1} << 27;

enum class StoredValues : std::uint8_t { required, optional };

/// Throws, naming the node, input or output at fault, unless `graph` keeps all that passes and
/// targets rely on:
/// - operands come before their users, and each node has the type that its op gives;
/// - the table of inputs and the `input` nodes match one to one, and scalars have rank 0;
/// - constants and parameters have a value, if that is required, and each stored value fills its
/// type;
/// - each state input is replaced by exactly one output, of its type;
/// - symbols of one name have one pair of bounds;
/// - control ops are used by `result` nodes alone;
/// - a body is such a graph too, with only arguments for inputs.
void verify(const Graph& graph, StoredValues values = StoredValues::required);

}  // namespace sinter::ir
