#include <sinter/ops.h>

#include <numeric>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/types/dtype.h"

namespace sinter {
namespace {

using namespace frontend;

std::vector<int> range_of(int first, int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// Both operands with `axis` last, where they must have the same extent.
std::pair<Tensor, Tensor> as_vectors(const Tensor& a, const Tensor& b, int axis) {
  std::pair vectors(moveaxis(a, axis, -1), moveaxis(b, axis, -1));
  if (vectors.first.shape(-1) != vectors.second.shape(-1)) {
    refuse("expected one extent on axis {}, got {} and {}", axis, a.shape(), b.shape());
  }
  return vectors;
}

}  // namespace

Tensor tensordot(const Operand& a, const Operand& b, const Axes& a_axes, const Axes& b_axes) {
  const OpCall call("tensordot", a);
  const auto count = static_cast<int>(a_axes.listed().size());
  const int kept = a.rank() - static_cast<int>(resolve_axes(a_axes, a.shape()).size());
  const Tensor left = moveaxis(a, a_axes, range_of(kept, count));
  const Tensor right = moveaxis(b, b_axes, range_of(0, count));
  const Shape summed = axes_between(left.shape(), kept, a.rank());
  if (summed != axes_between(right.shape(), 0, count)) {
    refuse("expected equal extents on the paired axes, got {} and {}", summed,
           axes_between(right.shape(), 0, count));
  }
  const Shape rows = axes_between(left.shape(), 0, kept);
  const Shape columns = axes_between(right.shape(), count, b.rank());
  return reshaped(matmul(reshaped(left, {rows.elements(), summed.elements()}),
                         reshaped(right, {summed.elements(), columns.elements()})),
                  joined(rows, columns));
}

Tensor tensordot(const Operand& a, const Operand& b, int count) {
  const OpCall call("tensordot", a);
  if (count < 0 || count > std::min(a.rank(), b.rank())) {
    refuse("expected a count of axes that {} and {} both have, got {}", a.shape(), b.shape(),
           count);
  }
  return tensordot(a, b, range_of(a.rank() - count, count), range_of(0, count));
}

Tensor dot(const Operand& a, const Operand& b) {
  const OpCall call("dot", a);
  return a.rank() == 0 || b.rank() == 0 ? a * b : tensordot(a, b, -1, b.rank() == 1 ? 0 : -2);
}

Tensor inner(const Operand& a, const Operand& b) {
  const OpCall call("inner", a);
  return a.rank() == 0 || b.rank() == 0 ? a * b : tensordot(a, b, -1, -1);
}

Tensor outer(const Operand& a, const Operand& b) {
  const OpCall call("outer", a);
  return expand_dims(flatten(a), 1) * flatten(b);
}

Tensor kron(const Operand& a, const Operand& b) {
  const OpCall call("kron", a);
  Shape blocks;
  Shape within;
  Shape merged;
  for (int axis = -std::max(a.rank(), b.rank()); axis < 0; ++axis) {
    const Dim outside = -axis <= a.rank() ? a.shape(axis) : 1;
    const Dim inside = -axis <= b.rank() ? b.shape(axis) : 1;
    blocks = joined(blocks, {outside, 1});
    within = joined(within, {1, inside});
    merged.push_back(outside * inside);
  }
  return reshaped(reshaped(a, blocks) * reshaped(b, within), merged);
}

Tensor vecdot(const Operand& a, const Operand& b, int axis) {
  const OpCall call("vecdot", a);
  const auto [left, right] = as_vectors(a, b, axis);
  const DType dtype = result_dtype({a, b});
  return as_dtype(sum(as_dtype(conj(left), ir::compute_dtype(dtype)) * right, -1), dtype);
}

Tensor cross(const Operand& a, const Operand& b, int axis) {
  const OpCall call("cross", a);
  const auto [left, right] = as_vectors(a, b, axis);
  if (left.shape(-1) != 3) refuse("expected vectors of 3, got {}", left.shape(-1));
  const Tensor product =
      roll(left, -1, -1) * roll(right, 1, -1) - roll(left, 1, -1) * roll(right, -1, -1);
  return moveaxis(product, -1, axis);
}

Tensor matrix_transpose(const Operand& x) {
  const OpCall call("matrix_transpose", x);
  return swapaxes(x, -2, -1);
}

}  // namespace sinter
