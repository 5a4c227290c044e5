#pragma once

#include "frontend/ops/nn/windows.h"

/// The convolutions, over as many axes as the sweep has. Layouts are those of the public functions,
/// the sweep's sizes are the weight's, and `bias` and `mask` may be empty handles.
namespace sinter::frontend {

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Sweep& sweep,
                std::int64_t groups);

/// Each extent of the result is `(extent - 1) * stride + span - before - after`, so output padding
/// is taken from `after`, which may then be negative.
Tensor convolve_transposed(const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const Sweep& sweep, std::int64_t groups);

/// `offset` is [batch, offset groups * taps * axes, windows...].
Tensor convolve_deformed(const Tensor& x, const Tensor& offset, const Tensor& weight,
                         const Tensor& bias, const Tensor& mask, const Sweep& sweep);

}  // namespace sinter::frontend
