#include <sinter/ops/creation.h>
#include <sinter/ops/elementwise.h>
#include <sinter/ops/indexing.h>
#include <sinter/ops/manipulation.h>
#include <sinter/ops/operators.h>

#include "frontend/core/lazy_node.h"
#include "frontend/ops/support/positions.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/bad_index.h"

namespace sinter {
namespace {

using namespace frontend;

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

Tensor without_wrapping(const Tensor& indices) {
  Tensor given = integer_indices(indices);
  if (is_unsigned_integer(given.dtype())) return given;
  const Tensor wide = as_dtype(given, i64);
  return where(wide < 0, wide + ir::refused_index, wide);
}

Tensor class_mask(const Tensor& indices, const Dim& classes, int axis) {
  const Tensor numbers = iota(classes);
  // Looking each index up among the class numbers is what checks its range.
  const Tensor checked = take(numbers, without_wrapping(indices), 0);
  return expand_dims(checked, axis) == along_axis(numbers, axis, indices.rank() + 1);
}

Tensor zeros_provided(const Tensor& condition) {
  return take(iota(1), as_dtype(~condition, i64) * ir::refused_index, 0);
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

Tensor scatter_reduce(const Operand& x, const Operand& indices, const Operand& values, int axis,
                      ScatterReduction reduction, const ScatterOptions& options) {
  const OpCall call("scatter_reduce", x);
  constexpr std::array kinds{ir::Reduction::sum, ir::Reduction::product, ir::Reduction::sum,
                             ir::Reduction::max, ir::Reduction::min};
  const ir::ScatterAttributes how{axis, true, false, kinds.at(static_cast<std::size_t>(reduction))};
  const bool is_mean = reduction == ScatterReduction::mean;
  const Tensor own = is_mean ? (is_floating(x.dtype()) ? widened(x) : accumulable(x)) : Tensor(x);
  const Tensor nothing = literal(ir::identity_of(how.kind, own.dtype()));
  const Tensor base =
      options.include_self ? own : scatter_along_axis(own, indices, nothing, {.axis = axis});
  Tensor combined = scatter_along_axis(base, indices, as_dtype(values, x.dtype()), how);
  if (!is_mean) return combined;
  const Tensor counts = scatter_along_axis(full_like(astype(x, i64), options.include_self ? 1 : 0),
                                           indices, literal(ir::Scalar::of(1)), how);
  const Tensor shares = as_dtype(maximum(counts, 1), own.dtype());
  return as_dtype(is_floating(x.dtype()) ? combined / shares : floor_divide(combined, shares),
                  x.dtype());
}

Tensor index_reduce(const Operand& x, const Operand& indices, const Operand& values, int axis,
                    ScatterReduction reduction, const ScatterOptions& options) {
  const OpCall call("index_reduce", x);
  const int resolved = resolve_axis(axis, x.shape());
  const Tensor positions = spread(indices, x.shape(), resolved);
  const Tensor terms =
      broadcast(as_dtype(values, x.dtype()), taken_shape(x.shape(), indices.shape(), resolved),
                "a tensor of values");
  return scatter_reduce(x, positions, reshaped(terms, positions.shape()), resolved, reduction,
                        options);
}

Tensor index_add(const Operand& x, const Operand& indices, const Operand& values, int axis) {
  const OpCall call("index_add", x);
  return index_reduce(x, indices, values, axis, ScatterReduction::sum);
}

Tensor embedding(const Operand& indices, const Operand& weight) {
  const OpCall call("embedding", indices);
  if (weight.rank() != 2) refuse("expected a weight of [count, width], got {}", weight.shape());
  return take(weight, without_wrapping(indices), 0);
}

Tensor one_hot(const Operand& indices, const Dim& classes, DType dtype) {
  const OpCall call("one_hot", indices);
  return as_dtype(class_mask(indices, classes, indices.rank()), dtype);
}

}  // namespace sinter
