#pragma once

#include <vector>

#include "passes/fusion/fuse.h"

namespace sinter::passes {

/// An order in which `groups` can run. It keeps to the given order where it can, but holds back a
/// group that would overwrite a buffer until the other readers of that buffer are done, which
/// spares a copy, and brings forward one that frees more memory than it fills. Exchanges keep their
/// order, and what the next one needs goes first, so that it can overlap the rest. `outputs` is as
/// in `Fusion`.
std::vector<int> run_order(const ir::Graph& graph, const std::vector<FusedGroup>& groups,
                           const std::vector<ir::NodeId>& outputs);

}  // namespace sinter::passes
