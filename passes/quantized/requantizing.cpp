#include "passes/quantized/requantizing.h"

#include "passes/constants.h"
#include "passes/quantized/coded.h"

namespace sinter::passes {

using ir::no_node;
using ir::NodeId;
using ir::Op;

NodeId multiply_by_reciprocal(Builder& builder, NodeId dividend, NodeId divisor) {
  const NodeId each = unrepeated(builder.graph(), divisor);
  const NodeId factor = builder.add(Op::divide, {builder.full(builder.type(each), 1), each});
  return builder.elementwise(Op::multiply, {dividend, factor});
}

NodeId round_into_bytes(Builder& builder, NodeId value, DType dtype) {
  const ir::Graph& graph = builder.graph();
  if ((dtype != u8 && dtype != i8) || builder.dtype(value) != f32) return no_node;
  NodeId zero = no_node;
  if (graph[value].op == Op::add && is_in_range(graph, graph[value].operands[1], dtype)) {
    zero = unrepeated(graph, graph[value].operands[1]);
    value = graph[value].operands[0];
  }
  if (graph[value].op != Op::round) return no_node;
  // A sum with this has no fraction. One of a value too large for that saturates all the same.
  constexpr double shift = 0x1.8p23;
  const NodeId unrounded = graph[value].operands[0];
  const NodeId shifted = builder.elementwise(Op::add, {unrounded, builder.full({f32, {}}, shift)});
  NodeId back = builder.full({f32, {}}, -shift);
  if (zero != no_node) back = builder.elementwise(Op::add, {zero, back});
  return builder.cast(builder.elementwise(Op::add, {shifted, back}), dtype);
}

}  // namespace sinter::passes
