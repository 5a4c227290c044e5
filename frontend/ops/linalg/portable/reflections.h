#pragma once

#include "frontend/ops/linalg/portable/panels.h"

/// Householder's reflections, of the lines of a panel or the rows of matrices.
namespace sinter::frontend::dense::portable {

/// `I - strength direction direction^T`.
using Reflection = std::pair<Tensor, Tensor>;
/// The one that clears the places after `place` in a line, with the sign that LAPACK chooses.
Reflection reflection_of(const Tensor& line, const Tensor& place);
Tensor reflected(const Tensor& panel, const Reflection& reflection);

/// Several, one after another, are `I - directions^T weights directions`.
using BlockReflection = std::pair<Tensor, Tensor>;
/// From those that a loop has collected, with the batch first.
BlockReflection joined_reflections(const Reflection& collected);
Tensor block_reflected(const Tensor& rows, const Tensor& directions, const Tensor& weights);

}  // namespace sinter::frontend::dense::portable
