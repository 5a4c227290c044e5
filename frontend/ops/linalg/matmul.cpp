#include <sinter/ops/linear_algebra.h>
#include <sinter/ops/operators.h>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

Shape batch_of(const Tensor& matrices) {
  return axes_between(matrices.shape(), 0, matrices.rank() - 2);
}

/// One matrix on the right serves every row on the left, so a batch is just more rows.
Tensor rows_times_matrix(const Tensor& rows, const Tensor& matrix) {
  const Shape leading = axes_between(rows.shape(), 0, rows.rank() - 1);
  const Tensor product =
      record(ir::Op::matmul, {reshaped(rows, {leading.elements(), rows.shape(-1)}), matrix});
  return reshaped(product, joined(leading, {matrix.shape(1)}));
}

Tensor batched_product(const Tensor& left, const Tensor& right) {
  const std::optional<Shape> batch = broadcast_shapes(batch_of(left), batch_of(right));
  if (!batch) {
    refuse("expected leading axes that broadcast together, got {} and {}", left.shape(),
           right.shape());
  }
  const auto in_batch = [&](const Tensor& x) {
    return broadcast(x, joined(*batch, {x.shape(-2), x.shape(-1)}));
  };
  return record(ir::Op::matmul, {in_batch(left), in_batch(right)});
}

Tensor without_axis(const Tensor& x, int axis) {
  Shape shape = x.shape();
  shape.erase(x.rank() + axis);
  return reshaped(x, shape);
}

}  // namespace

Tensor matmul(const Operand& a, const Operand& b) {
  const OpCall call("matmul", a);
  if (a.rank() == 0 || b.rank() == 0 || !may_match(a.shape(-1), b.shape(b.rank() == 1 ? 0 : -2))) {
    refuse("expected shapes [..., m, k] and [..., k, n], got {} and {}", a.shape(), b.shape());
  }
  const DType dtype = result_dtype({a, b});
  const Tensor left =
      with_checked_extent(as_dtype(a, dtype), a.rank() - 1, b.shape(b.rank() == 1 ? 0 : -2));
  const Tensor right = as_dtype(b, dtype);
  if (b.rank() == 1) return without_axis(rows_times_matrix(left, along_axis(right, 0, 2)), -1);
  if (b.rank() == 2) return rows_times_matrix(left, right);
  if (a.rank() == 1) return without_axis(batched_product(along_axis(left, 1, 2), right), -2);
  return batched_product(left, right);
}

Tensor linear(const Operand& x, const Operand& weight, const Tensor& bias) {
  const OpCall call("linear", x);
  if (x.rank() == 0 || weight.rank() != 2 || x.shape(-1) != weight.shape(1)) {
    refuse("expected an input of [..., in] and a weight of [out, in], got {} and {}", x.shape(),
           weight.shape());
  }
  Tensor product = matmul(x, permuted(weight, {1, 0}));
  if (!bias.is_defined()) return product;
  if (bias.shape() != Shape{weight.shape(0)}) {
    refuse("expected a bias of [{}], got {}", weight.shape(0), bias.shape());
  }
  return product + bias;
}

}  // namespace sinter
