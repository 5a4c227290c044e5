#include "frontend/onnx/import/extents.h"

#include <sinter/ops/indexing.h>

#include <algorithm>

namespace sinter::onnx {

Dim common_extent(const Dim& a, const Dim& b) {
  if (a == b || a.is_constant()) return a;
  return b.is_constant() || to_string(b).size() < to_string(a).size() ? b : a;
}

Tensor with_extent(const Tensor& x, int axis, const Dim& extent) {
  const Dim own = x.shape(axis);
  if (own == extent || (own.is_constant() && extent.is_constant())) return x;
  // Only if the two are equal does this slice start at or after 0 and also end within the axis.
  return narrow(x, axis, 2 * (own - extent), extent);
}

std::vector<Tensor> broadcastable(std::vector<Tensor> tensors, int skipped) {
  int rank = 0;
  for (const Tensor& x : tensors) rank = std::max(rank, x.rank());
  for (int axis = -rank; axis < -skipped; ++axis) {
    const auto spans = [&](const Tensor& x) { return x.rank() >= -axis && x.shape(axis) != 1; };
    Dim common = 1;
    for (const Tensor& x : tensors) {
      if (spans(x)) common = common == 1 ? x.shape(axis) : common_extent(common, x.shape(axis));
    }
    for (Tensor& x : tensors) {
      if (spans(x)) x = with_extent(x, axis, common);
    }
  }
  return tensors;
}

}  // namespace sinter::onnx
