#pragma once

#include "passes/fusion/fuse.h"

namespace sinter::passes {

/// Brings together independent groups that are each too brief to fill a device, and sets
/// `is_beside_next`. Each such combination is a kernel to compile, so it is done only around the
/// products of vectors and the small updates of which a decoding step is made.
void place_side_by_side(const ir::Graph& graph, const FusionRules& rules, Fusion& fusion);

}  // namespace sinter::passes
