#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "frontend/core/walk.h"

/// Arithmetic such as a step of SGD on an embedding changes only the rows that were read. That
/// saves a plan nothing unless it may write them in place.
namespace sinter::frontend {

/// For each node of the form `x - f(rows added into a tensor)`, the `x`; for others `no_node`.
std::vector<ir::NodeId> find_row_updates(const Walk& walk);

/// A set of checks of indices. A gather and the scatter that is its gradient make the same one.
using Checks = std::bitset<256>;

/// For each node, the checks that its value depends on. Nothing if there are too many to tell.
std::optional<std::vector<Checks>> find_checks(const Walk& walk);

}  // namespace sinter::frontend
