#include "passes/legalize.h"

#include "graph/types/dtype.h"
#include "graph/words.h"
#include "passes/quantized/terms.h"
#include "passes/rewriter.h"

namespace sinter::passes {
namespace {

using ir::NodeId;
using ir::Op;

/// A fused concatenation tests every part at every element.
constexpr std::size_t max_fused_parts = 6;

NodeId multiply_and_sum(Builder& builder, const ir::TensorType& result, NodeId left, NodeId right) {
  const int rank = result.shape.rank();
  Shape left_shape = builder.shape(left);
  Shape right_shape = builder.shape(right);
  Shape terms = left_shape;
  terms.push_back(right_shape[rank - 1]);
  left_shape.push_back(1);
  right_shape.insert(rank - 2, 1);
  const auto spread = [&](NodeId operand, const Shape& shape) {
    const NodeId wide = builder.cast(operand, ir::compute_dtype(builder.dtype(operand)));
    return builder.broadcast(builder.reshape(wide, shape), terms);
  };
  const NodeId first = spread(left, left_shape);
  const NodeId products = multiply_terms(builder, first, spread(right, right_shape));
  return builder.cast(builder.reduce(ir::Reduction::sum, products, {rank - 1}), result.dtype);
}

/// For bytes that do not lie side by side.
NodeId shift_into_words(Builder& builder, const ir::Node& node, NodeId bytes) {
  const int axis = node.get<ir::AxisAttributes>().axis;
  const ir::TensorType type{u32, node.type.shape};
  NodeId words = builder.full(type, 0);
  for (int place = 0; place < ir::word_bytes; ++place) {
    ir::SliceAttributes every_fourth = slice_along(type.shape, axis, place, type.shape[axis]);
    every_fourth.steps[axis] = ir::word_bytes;
    const NodeId byte =
        builder.cast(builder.cast(builder.add(Op::slice, {bytes}, every_fourth), u8), u32);
    words =
        builder.add(Op::bitwise_or,
                    {words, builder.add(Op::shift_left, {byte, builder.full(type, 8 * place)})});
  }
  return builder.cast(words, node.type.dtype);
}

NodeId fill_in_parts(Builder& builder, const ir::Node& node, std::span<const NodeId> parts) {
  const int axis = node.get<ir::AxisAttributes>().axis;
  NodeId whole = builder.full(node.type, 0);
  Dim start = 0;
  for (const NodeId part : parts) {
    const Dim extent = builder.shape(part)[axis];
    whole = builder.add(Op::slice_update, {whole, part},
                        slice_along(node.type.shape, axis, start, extent));
    start = start + extent;
  }
  return whole;
}

NodeId scatter_in_f32(Builder& builder, const ir::Node& node, std::span<const NodeId> operands) {
  const NodeId base = builder.cast(operands[0], f32);
  const NodeId sums = builder.add(Op::scatter, {base, operands[1], builder.cast(operands[2], f32)},
                                  node.attributes);
  return builder.cast(sums, node.type.dtype);
}

NodeId flipped(Builder& builder, NodeId node, int axis) {
  const Shape shape = builder.shape(node);
  ir::SliceAttributes region = slice_along(shape, axis, shape[axis] - 1, shape[axis]);
  region.steps[axis] = -1;
  return builder.add(Op::slice, {node}, region);
}

NodeId run_forwards(Builder& builder, ir::CumulativeAttributes how, NodeId operand) {
  how.reverse = false;
  return flipped(builder, builder.add(Op::cumulative, {flipped(builder, operand, how.axis)}, how),
                 how.axis);
}

}  // namespace

ir::Graph legalize(const ir::Graph& graph) {
  return rewrite(graph, [&](Builder& builder, const ir::Node& node,
                            std::span<const NodeId> operands) {
    if (node.op == Op::concatenate && operands.size() > max_fused_parts)
      return fill_in_parts(builder, node, operands);
    if (node.op == Op::scatter && ir::is_half(node.type.dtype)) {
      const auto& scatter = node.get<ir::ScatterAttributes>();
      if (scatter.accumulate && !scatter.unique) return scatter_in_f32(builder, node, operands);
    }
    if (node.op == Op::cumulative && node.get<ir::CumulativeAttributes>().reverse) {
      return run_forwards(builder, node.get<ir::CumulativeAttributes>(), operands[0]);
    }
    if (node.op == Op::pack_bytes &&
        node.get<ir::AxisAttributes>().axis != node.type.shape.rank() - 1)
      return shift_into_words(builder, node, operands[0]);
    if (node.op != Op::matmul) return ir::no_node;
    const Shape& shape = node.type.shape;
    const int rank = shape.rank();
    const bool has_vector = shape[rank - 2] == 1 || shape[rank - 1] == 1;
    const bool has_template = is_floating(node.type.dtype) ||
                              ir::are_words(builder.dtype(operands[0]), builder.dtype(operands[1]));
    if (!has_template || builder.shape(operands[0])[rank - 1] == 1 || has_vector) {
      return multiply_and_sum(builder, node.type, operands[0], operands[1]);
    }
    return ir::no_node;
  });
}

}  // namespace sinter::passes
