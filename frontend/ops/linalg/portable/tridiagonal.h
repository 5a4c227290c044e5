#pragma once

#include "frontend/ops/linalg/portable/panels.h"

namespace sinter::frontend::dense::portable {

/// Orthonormal rows that are mostly the eigenvectors of `x`, to its rounding. Where eigenvalues
/// crowd they may be further off, so the caller must check. The elements of `x` are of the order
/// of 1.
Tensor nearly_eigenvectors(const Tensor& x);

}  // namespace sinter::frontend::dense::portable
