#include "passes/autodiff/substitution_rules.h"

#include "passes/autodiff/value.h"

namespace sinter::passes::autodiff {
namespace {

const ir::MatrixParameters& form_of(const Call& call) {
  return *ir::parameters_if<ir::MatrixParameters>(call.node.attributes);
}

/// From the operand to the matrix of the system, or back.
ir::NodeId as_meant(Builder& builder, const Call& call, ir::NodeId matrix) {
  return form_of(call).is_transposed ? builder.transposed(matrix) : matrix;
}

/// Zeros wherever the system's matrix is not read.
ir::NodeId where_read(Builder& builder, const Call& call, ir::NodeId matrix) {
  const Shape shape = builder.shape(matrix);
  Value low(builder, builder.positions(shape, shape.rank() - 1));
  Value high(builder, builder.positions(shape, shape.rank() - 2));
  if (form_of(call).is_upper) std::swap(low, high);
  return select(form_of(call).unit_diagonal ? less(low, high) : less_equal(low, high),
                {builder, matrix}, {})
      .id();
}

ir::NodeId with_rows_reversed(Builder& builder, ir::NodeId matrix) {
  const Shape shape = builder.shape(matrix);
  const int axis = shape.rank() - 2;
  ir::SliceAttributes region = slice_along(shape, axis, shape[axis] - 1, shape[axis]);
  region.steps[axis] = -1;
  return builder.add(ir::Op::slice, {matrix}, region);
}

}  // namespace

bool is_substitution(const ir::Node& node) {
  const auto* how = ir::parameters_if<ir::MatrixParameters>(node.attributes);
  return how != nullptr && how->routine == ir::MatrixParameters::Routine::substitute;
}

ir::NodeId substitution_tangent(Builder& builder, const Call& call) {
  Value right(builder, call.tangents[1]);
  if (call.tangents[0] != ir::no_node) {
    const ir::NodeId change = where_read(builder, call, as_meant(builder, call, call.tangents[0]));
    right = right - Value(builder, builder.add(ir::Op::matmul, {change, call.primal}));
  }
  return builder.add(ir::Op::composite, {call.operands[0], right.id()}, call.node.attributes);
}

Nodes substitution_gradient(Builder& builder, const Call& call, ir::NodeId cotangent) {
  // With its rows and columns reversed, the transpose has the same triangle, and so the same body.
  const ir::NodeId mirrored = with_rows_reversed(
      builder, builder.transposed(with_rows_reversed(builder, call.operands[0])));
  const ir::NodeId back = with_rows_reversed(
      builder, builder.add(ir::Op::composite, {mirrored, with_rows_reversed(builder, cotangent)},
                           call.node.attributes));
  const ir::NodeId whole = builder.add(
      ir::Op::matmul, {builder.add(ir::Op::negate, {back}), builder.transposed(call.primal)});
  return {as_meant(builder, call, where_read(builder, call, whole)), back};
}

}  // namespace sinter::passes::autodiff
