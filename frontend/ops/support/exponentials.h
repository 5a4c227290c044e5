#pragma once

#include <sinter/ops/elementwise.h>
#include <sinter/tensor.h>

#include <algorithm>
#include <vector>

#include "frontend/ops/support/primitives.h"

namespace sinter::frontend {

/// What to subtract from `x` so that no exponential overflows: its maximum over `axes`, which are
/// kept. Results do not depend on it, so it has no gradient.
inline Tensor exponent_shift(const Tensor& x, const std::vector<int>& axes) {
  const bool is_empty =
      std::any_of(axes.begin(), axes.end(), [&](int axis) { return x.shape()[axis] == 0; });
  return reduced(is_empty ? ir::Reduction::sum : ir::Reduction::max, stop_gradient(x), axes,
                 keep_dims);
}

}  // namespace sinter::frontend
