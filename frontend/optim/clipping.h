#pragma once

#include <sinter/state.h>

namespace sinter::frontend {

/// `optim::clip_grad_norm`. With `are_parts`, the norm is that of all ranks' gradients together.
Tensor clip_by_norm(TreeRef gradients, double limit, bool are_parts);

}  // namespace sinter::frontend
