#pragma once

#include <vector>

#include "graph/bad_index.h"
#include "targets/plan/plan.h"

namespace sinter::targets {

/// The nodes of `graph` that a kernel may blame, in order.
std::vector<ir::NodeId> find_suspects(const ir::Graph& graph);

std::vector<ir::Suspect> suspects_at(const ir::Graph& graph, const std::vector<ir::NodeId>& nodes);
/// Those in bodies too, in the order of their numbers.
std::vector<ir::Suspect> all_suspects(const ir::Graph& graph);

/// Throws the error of the suspect that `status` blames.
[[noreturn]] void raise_bad_index(const std::vector<ir::Suspect>& suspects, const Status& status);

}  // namespace sinter::targets
