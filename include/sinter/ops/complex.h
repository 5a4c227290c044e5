#pragma once

#include <sinter/tensor.h>

/// Making complex tensors, and taking them apart. docs/complex.md says what else takes them.
namespace sinter {

/// `real + i imag`, and `size * exp(i angle)`. The operands are real, and broadcast. The result is
/// c128 if they promote to f64, and otherwise c64.
SINTER_API Tensor complex(const Operand& real, const Operand& imag);
SINTER_API Tensor polar(const Operand& size, const Operand& angle);

/// A real `x` is its own real part and its own conjugate, and its imaginary part is zeros.
SINTER_API Tensor real(const Operand& x);
SINTER_API Tensor imag(const Operand& x);
SINTER_API Tensor conj(const Operand& x);
/// From -pi to pi. For a real `x` it is pi below 0, and 0 elsewhere.
SINTER_API Tensor angle(const Operand& x);

/// The complex `x` as f32 or f64, with a new last axis of 2 for the real and the imaginary part,
/// and the reverse. Neither copies anything.
SINTER_API Tensor view_as_real(const Operand& x);
SINTER_API Tensor view_as_complex(const Operand& x);

}  // namespace sinter
