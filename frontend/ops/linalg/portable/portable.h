#pragma once

#include "frontend/ops/linalg/algorithms.h"

/// The bodies of the algorithms, as loops of primitives and products over [batch, rows, columns].
/// Any extent may be symbolic or 0.
namespace sinter::frontend::dense::portable {

Pivoted lu(const Tensor& x);
/// U with `x = U^T U`, from the upper triangle.
Tensor upper_cholesky(const Tensor& x);
Tensor substitute(const Tensor& t, const Tensor& b, const Triangular& form);

// These take and give what `ir::MatrixParameters` says.
Tensors qr(const Tensor& by_columns, bool is_complete);
Tensors eigh(const Tensor& x);
Tensors svd(const Tensor& by_columns, bool is_complete);

}  // namespace sinter::frontend::dense::portable
