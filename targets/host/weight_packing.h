#pragma once

#include "passes/layout/packed_weights.h"

namespace sinter::targets {

/// The panels of a matrix on the host, which take its place in memory where they can.
ir::StoragePtr pack_weight(const ir::StoragePtr& source, const passes::PackedWeight& weight);

}  // namespace sinter::targets
