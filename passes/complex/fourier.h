#pragma once

#include "passes/bodies.h"

/// What surrounds Fourier transforms, in primitives. Complex numbers are pairs here.
namespace sinter::passes {

/// Pairs that are transformed along `axis`, as [lines, length, width, 2].
Shape lines_of(const Shape& pairs, int axis);

/// The gradient of the operand of a `fourier`.
ir::NodeId transposed_transform(Builder& builder, ir::FourierParameters how, ir::NodeId cotangent);

/// A real transform of an operand of `type`, by way of a complex one of the same length.
ir::Body real_through_complex(ir::FourierParameters how, const ir::TensorType& type);

/// Bluestein's algorithm: a transform is a convolution with a chirp, which may be padded to any
/// length from `2 * length - 1` up. The signal is [lines, length, width, 2].
struct ChirpSteps {
  ChirpSteps(const ir::TensorType& signal, const Dim& padded, bool is_inverse);

  /// From the signal to the two padded operands of the convolution, and the chirp.
  ir::Body before;
  /// From the spectra of the two to their product.
  ir::Body between;
  /// From the convolution and the chirp to the result.
  ir::Body after;
};

}  // namespace sinter::passes
