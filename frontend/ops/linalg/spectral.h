#pragma once

#include "frontend/ops/linalg/algorithms.h"

/// Eigenvalues, singular values and what follows from them, with derivatives as in factors.h. The
/// values have a derivative of their own, which holds also where they repeat.
namespace sinter::frontend::dense {

Spectrum eigen_factors(const Tensor& symmetric);
/// For a matrix of any shape.
Singular singular_factors(const Tensor& a, bool is_complete);

/// `share` has rank 0: singular values up to that share of the greatest count as 0.
Tensor pseudo_inverse(const Tensor& a, const Tensor& share);
Tensor least_squares(const Tensor& a, const Tensor& b, const Tensor& share);

}  // namespace sinter::frontend::dense
