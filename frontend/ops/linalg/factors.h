#pragma once

#include <functional>

#include "frontend/ops/linalg/algorithms.h"

/// Factorizations and solutions with their derivatives. Those follow from the equations that the
/// results satisfy, at any order, and never go through the steps that found them.
namespace sinter::frontend::dense {

/// Takes the arguments, the cotangents and the results.
using Pullback = std::function<Tensors(const Tensors&, const Tensors&, const Tensors&)>;
/// `constants`, as functions of `arguments` whose derivative `pullback` gives.
Tensors as_functions_of(const Tensors& arguments, const Tensors& constants,
                        const Pullback& pullback);

// In these three, `factors` are what `eliminate` gives for `a`.
Pivoted pivoted_factors(const Tensor& a, const Pivoted& factors);
Tensor solution(const Tensor& a, const Pivoted& factors, const Tensor& b);
Tensor inverse_of(const Tensor& a, const Pivoted& factors);

/// L, from the lower triangle.
Tensor cholesky_factor(const Tensor& a);
Orthogonalized orthogonal_factors(const Tensor& a, bool is_complete);

}  // namespace sinter::frontend::dense
