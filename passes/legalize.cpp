#include "passes/legalize.h"

#include <cmath>
#include <numbers>

#include "graph/infer_type.h"
#include "graph/types/dtype.h"
#include "graph/types/symbolic.h"
#include "graph/words.h"
#include "passes/constants.h"
#include "passes/order/formula.h"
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
  // The terms lie as a layer's weight [out, in] does, if that is what the right operand is.
  const bool is_by_rows = is_transposition(builder.graph()[unrepeated(builder.graph(), right)]);
  if (is_by_rows) right = builder.transposed(right);
  Shape left_shape = builder.shape(left);
  Shape right_shape = builder.shape(right);
  Shape terms = left_shape;
  terms.insert(is_by_rows ? rank - 1 : rank, result.shape[rank - 1]);
  left_shape.insert(is_by_rows ? rank - 1 : rank, 1);
  right_shape.insert(rank - 2, 1);
  const auto spread = [&](NodeId operand, const Shape& shape) {
    const NodeId wide = builder.cast(operand, ir::compute_dtype(builder.dtype(operand)));
    return builder.broadcast(builder.reshape(wide, shape), terms);
  };
  const NodeId first = spread(left, left_shape);
  const NodeId products = multiply_terms(builder, first, spread(right, right_shape));
  return builder.cast(builder.reduce(ir::Reduction::sum, products, {is_by_rows ? rank : rank - 1}),
                      result.dtype);
}

/// Whether there are many products, each of which would leave most of a template's tile empty.
bool has_tiny_matrices(const Shape& result, const Dim& depth) {
  constexpr std::int64_t many_terms = 1 << 14;
  const Dim& rows = result[result.size() - 2];
  const Dim& columns = result[result.size() - 1];
  constexpr std::int64_t most_terms = 256;
  constexpr std::int64_t most_elements = 32;
  return ir::estimate(result.elements() * depth) >= many_terms && ir::known_at_most(depth, 16) &&
         (ir::known_at_most(rows * columns * depth, most_terms) ||
          ir::known_at_most(rows * depth, most_elements) ||
          ir::known_at_most(columns * depth, most_elements));
}

/// 2^y for f32 or f64. Two factors reach both the subnormals and infinity.
Formula power_of_two(const Formula& y) {
  const bool is_single = y.dtype() == f32;
  const int bias = is_single ? 127 : 1023;
  const int fraction_bits = is_single ? 23 : 52;
  const bool is_whole = y.builder().graph()[y.id()].op == Op::round;
  const Formula finite = y.at_least(2 - 2 * bias).at_most(2 * bias);
  const Formula whole = is_whole ? finite : finite.apply(Op::round);
  // The sum has the exponent in its low bits.
  const Formula offset = y.like(ir::Scalar::of(std::ldexp(1.5, fraction_bits)));
  const DType integer = is_single ? i32 : i64;
  const Formula exponent = (whole + offset).bitcast(integer) - offset.bitcast(integer);
  const auto factor = [&](const Formula& part) {
    return ((part + bias) << fraction_bits).bitcast(y.dtype());
  };
  const Formula rest = finite - whole;
  const Formula fraction =
      is_whole ? rest + 1 : (rest * ir::Scalar::of(std::numbers::ln2)).apply(Op::exp);
  return fraction * factor(exponent >> 1) * factor(exponent - (exponent >> 1));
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
    if (node.op == Op::power && (node.type.dtype == f32 || node.type.dtype == f64) &&
        constant_of(graph, node.operands[0]) == 2)
      return power_of_two({builder, operands[1]}).id();
    if (node.op != Op::matmul) return ir::no_node;
    const Shape& shape = node.type.shape;
    const int rank = shape.rank();
    const bool has_vector = shape[rank - 2] == 1 || shape[rank - 1] == 1;
    const bool has_template = is_floating(node.type.dtype) ||
                              ir::are_words(builder.dtype(operands[0]), builder.dtype(operands[1]));
    const Dim depth = builder.shape(operands[0])[rank - 1];
    if (!has_template || depth == 1 || has_vector ||
        (is_floating(node.type.dtype) && rank < ir::max_rank && has_tiny_matrices(shape, depth))) {
      return multiply_and_sum(builder, node.type, operands[0], operands[1]);
    }
    return ir::no_node;
  });
}

}  // namespace sinter::passes
