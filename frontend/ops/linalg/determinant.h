#pragma once

#include <sinter/tensor.h>

#include <vector>

/// For square matrices of f32 or f64.
namespace sinter::frontend::dense {

/// Derivatives of any order are right at singular matrices too.
Tensor determinant(const Tensor& x);
/// Its sign, and the logarithm of its magnitude.
std::vector<Tensor> signed_logarithm(const Tensor& x);

}  // namespace sinter::frontend::dense
