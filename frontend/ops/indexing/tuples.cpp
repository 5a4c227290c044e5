#include <sinter/ops.h>

#include "frontend/ops/support/positions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

std::vector<Index> subscript_of(const Tensor& x, const Tensor& indices, int batch_axes) {
  const bool has_tuples = indices.rank() > batch_axes && indices.shape(-1).is_constant();
  if (batch_axes < 0 || !has_tuples || indices.shape(-1) < 1 ||
      indices.shape(-1) + batch_axes > x.rank() ||
      axes_between(indices.shape(), 0, batch_axes) != axes_between(x.shape(), 0, batch_axes)) {
    refuse("expected tuples of positions in {} after {} batch axes, got {}", x.shape(), batch_axes,
           indices.shape());
  }
  std::vector<Index> entries;
  entries.reserve(x.rank());
  for (int axis = 0; axis < batch_axes; ++axis) {
    entries.emplace_back(along_axis(iota(x.shape(axis)), axis, indices.rank() - 1));
  }
  for (const Tensor& positions : unstack(integer_indices(indices), -1))
    entries.emplace_back(positions);
  return entries;
}

}  // namespace

Tensor gather_nd(const Operand& x, const Operand& indices, int batch_axes) {
  const OpCall call("gather_nd", x);
  return x[subscript_of(x, indices, batch_axes)];
}

Tensor scatter_nd(const Operand& x, const Operand& indices, const Operand& values) {
  const OpCall call("scatter_nd", x);
  return index_put(x, subscript_of(x, indices, 0), values);
}

Tensor scatter_nd(const Operand& x, const Operand& indices, const Operand& values,
                  ScatterReduction reduction, const ScatterOptions& options) {
  const OpCall call("scatter_nd", x);
  return index_put(x, subscript_of(x, indices, 0), values, reduction, options);
}

}  // namespace sinter
