#include <sinter/ops/elementwise.h>
#include <sinter/ops/indexing.h>
#include <sinter/ops/manipulation.h>
#include <sinter/ops/operators.h>

#include "frontend/ops/support/positions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

Shape with_extent(Shape shape, int axis, const Dim& extent) {
  shape[axis] = extent;
  return shape;
}

/// `indices`, flattened onto `axis` and repeated over the other axes of `source`.
Tensor spread(const Tensor& indices, const Shape& source, int axis) {
  const Tensor flat = flatten(integer_indices(indices));
  return broadcast(along_axis(flat, axis, source.rank()), with_extent(source, axis, flat.shape(0)));
}

void check_same_rank(const Tensor& x, const Tensor& indices) {
  if (indices.rank() != x.rank()) {
    refuse("expected indices of the same rank as {}, got {}", x.shape(), indices.shape());
  }
}

Tensor scatter_along_axis(const Tensor& x, const Tensor& indices, const Tensor& values,
                          ir::ScatterAttributes scatter) {
  scatter.axis = resolve_axis(scatter.axis, x.shape());
  check_same_rank(x, indices);
  const Shape shape = with_extent(x.shape(), scatter.axis, indices.shape(scatter.axis));
  return record(ir::Op::scatter,
                {x, broadcast(integer_indices(indices), shape, "a tensor of indices"),
                 broadcast(as_dtype(values, x.dtype()), shape, "a tensor of values")},
                scatter);
}

}  // namespace

namespace frontend {

Tensor integer_indices(const Tensor& indices) {
  if (!is_integer(indices.dtype())) refuse("expected integer indices, got {}", type_of(indices));
  return strong(indices);
}

Tensor without_wrapping(const Tensor& indices, const Dim& extent) {
  Tensor given = integer_indices(indices);
  if (is_unsigned_integer(given.dtype())) return given;
  const Tensor wide = as_dtype(given, i64);
  return where(wide < 0, minimum(wide, -extent - 1), wide);
}

Tensor class_mask(const Tensor& indices, const Dim& classes, int axis) {
  const Tensor numbers = iota(classes);
  // Looking each index up among the class numbers is what checks its range.
  const Tensor checked = take(numbers, without_wrapping(indices, classes), 0);
  return expand_dims(checked, axis) == along_axis(numbers, axis, indices.rank() + 1);
}

Shape taken_shape(const Shape& source, const Shape& indices, int axis) {
  return joined(joined(axes_between(source, 0, axis), indices),
                axes_between(source, axis + 1, source.rank()));
}

Tensor put(const Tensor& x, const Tensor& indices, const Tensor& values, int axis,
           Repeats repeats) {
  const Tensor positions = spread(indices, x.shape(), axis);
  return record(ir::Op::scatter, {x, positions, reshaped(values, positions.shape())},
                ir::ScatterAttributes{.axis = axis, .unique = repeats == Repeats::none});
}

}  // namespace frontend

Tensor take(const Operand& x, const Operand& indices) {
  const OpCall call("take", x);
  return take(flatten(x), indices, 0);
}

Tensor take(const Operand& x, const Operand& indices, int axis) {
  const OpCall call("take", x);
  const int resolved = resolve_axis(axis, x.shape());
  const Tensor taken = record(ir::Op::gather, {x, spread(indices, x.shape(), resolved)},
                              ir::AxisAttributes{resolved});
  return reshaped(taken, taken_shape(x.shape(), indices.shape(), resolved));
}

Tensor take_along_axis(const Operand& x, const Operand& indices, int axis) {
  const OpCall call("take_along_axis", x);
  const int resolved = resolve_axis(axis, x.shape());
  check_same_rank(x, indices);
  const std::optional<Shape> shape =
      broadcast_shapes(with_extent(x.shape(), resolved, 1), indices.shape());
  if (!shape) {
    refuse("expected shapes that broadcast apart from axis {}, got {} and {}", resolved, x.shape(),
           indices.shape());
  }
  return record(ir::Op::gather,
                {broadcast(x, with_extent(*shape, resolved, x.shape(resolved))),
                 broadcast(integer_indices(indices), *shape)},
                ir::AxisAttributes{resolved});
}

Tensor put_along_axis(const Operand& x, const Operand& indices, const Operand& values, int axis) {
  const OpCall call("put_along_axis", x);
  return scatter_along_axis(x, indices, values, {.axis = axis});
}

Tensor scatter_add(const Operand& x, const Operand& indices, const Operand& values, int axis) {
  const OpCall call("scatter_add", x);
  return scatter_along_axis(x, indices, values, {.axis = axis, .accumulate = true});
}

Tensor embedding(const Operand& indices, const Operand& weight) {
  const OpCall call("embedding", indices);
  if (weight.rank() != 2) refuse("expected a weight of [count, width], got {}", weight.shape());
  return take(weight, without_wrapping(indices, weight.shape(0)), 0);
}

Tensor one_hot(const Operand& indices, const Dim& classes, DType dtype) {
  const OpCall call("one_hot", indices);
  return as_dtype(class_mask(indices, classes, indices.rank()), dtype);
}

}  // namespace sinter
