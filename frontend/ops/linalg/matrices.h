#pragma once

#include <sinter/ops.h>

#include <vector>

#include "frontend/ops/support/primitives.h"

/// Small helpers for batches of matrices, which are the last two axes.
namespace sinter::frontend::dense {

using Tensors = std::vector<Tensor>;

inline Tensor turned(const Tensor& x) {
  return matrix_transpose(x);
}
inline Shape batch_shape(const Tensor& x) {
  return axes_between(x.shape(), 0, x.rank() - 2);
}
inline Tensor diagonal_of(const Tensor& x) {
  return diagonal(x, 0, -2, -1);
}
inline Tensor for_each_matrix(const Tensor& numbers) {
  return expand_dims(numbers, {-2, -1});
}
inline Tensor identity_for(const Tensor& x, const Dim& rows, const Dim& columns) {
  return broadcast(eye(rows, columns, 0, {x.dtype(), x.device()}),
                   joined(batch_shape(x), {rows, columns}));
}
inline Tensor identity_like(const Tensor& x) {
  return identity_for(x, x.shape(-2), x.shape(-1));
}
/// The rows of `x` that `order` lists for each matrix.
inline Tensor rows_in(const Tensor& x, const Tensor& order) {
  return take_along_axis(x, expand_dims(order, -1), -2);
}

/// The positions from `start` up to `end` on one axis.
struct Span {
  Dim start;
  Dim end;
};
Tensor block_of(const Tensor& x, const Span& rows, const Span& columns);
/// `x` with `block` in it, from that row and column on.
Tensor with_block(const Tensor& x, const Tensor& block, const Dim& row, const Dim& column);
/// `x` with zeros before and after its rows and its columns.
Tensor bordered(const Tensor& x, const PadWidth& rows, const PadWidth& columns);
/// `x`, cut off or filled up with zeros.
Tensor resized(const Tensor& x, const Dim& rows, const Dim& columns);
/// The inverse of the permutations along the last axis.
Tensor inverse_order(const Tensor& order);

}  // namespace sinter::frontend::dense
