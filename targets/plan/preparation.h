#pragma once

#include <sinter/device.h>

#include <span>

#include "passes/layout/packed_weights.h"

namespace sinter::targets {

/// Where the device packs weights, has products read their stored weights from packed forms, which
/// take their place in memory. Where none could, as for wrapped memory, the weight is packed at
/// each call instead. `stored` has the storage of each stored input. It may leave out the last,
/// which are prepared.
std::optional<passes::PackedGraph> use_packed_weights_on(Device device, const ir::Graph& graph,
                                                         std::span<const ir::StoragePtr> stored);

}  // namespace sinter::targets
