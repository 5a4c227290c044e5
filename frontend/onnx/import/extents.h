#pragma once

#include <sinter/ops/manipulation.h>

#include <vector>

/// A model may reach one extent by two roads, such as `length` and `min(length, 512)`, where Sinter
/// wants one expression. These functions take such extents to be equal, which each run then checks.
namespace sinter::onnx {

/// The simpler of two extents that ought to be equal.
Dim common_extent(const Dim& a, const Dim& b);
/// `x`, with `extent` on `axis` unless both are constants.
Tensor with_extent(const Tensor& x, int axis, const Dim& extent);
/// The same tensors, with one extent besides 1 on each axis, counted from the end. The last
/// `skipped` axes are left alone.
std::vector<Tensor> broadcastable(std::vector<Tensor> tensors, int skipped = 0);

}  // namespace sinter::onnx
