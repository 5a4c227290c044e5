#pragma once

#include <sinter/tensor.h>

namespace sinter::onnx {

/// ONNX has no atan2. Exporters write the arctangent of `y / x`, and add or subtract pi where `x`
/// is negative, which gives NaN at the origin. This gives an atan2 if `chosen` ends that spelling,
/// and otherwise `chosen`. It is no pass, because a pass must keep a NaN.
Tensor with_arctangent_raised(const Tensor& chosen);

}  // namespace sinter::onnx
