#pragma once

#include "frontend/core/record.h"

namespace sinter::frontend {

/// What `record` gives for complex operands of an op that takes none in a graph. Throws if the op
/// has no meaning for them.
Tensor record_over_parts(ir::Op op, const std::vector<Tensor>& operands,
                         const ir::Attributes& attributes);

}  // namespace sinter::frontend
