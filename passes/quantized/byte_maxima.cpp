#include "passes/quantized/byte_maxima.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "graph/types/symbolic.h"
#include "passes/constants.h"
#include "passes/quantized/coded.h"

namespace sinter::passes {
namespace {

using ir::no_node;
using ir::NodeId;
using ir::Op;

/// Whether the padding never wins: it is the lowest there is, and each window has more than that.
bool is_never_greatest(const ir::Graph& graph, const ir::Node& pad,
                       const std::vector<ir::WindowAttributes>& sweeps) {
  const auto& widths = pad.get<ir::PadAttributes>();
  const Shape& image = graph[pad.operands[0]].type.shape;
  for (int axis = 0; axis < image.rank(); ++axis) {
    if (widths.before[axis] == 0 && widths.after[axis] == 0) continue;
    const auto sweep = std::ranges::find(sweeps, axis, &ir::WindowAttributes::axis);
    if (sweep == sweeps.end() || sweep->dilation != 1 || !ir::known_at_most(1, image[axis]) ||
        !ir::known_at_most(max(widths.before[axis], widths.after[axis]), sweep->size - 1))
      return false;
  }
  return constant_of(graph, pad.operands[1]) == -std::numeric_limits<double>::infinity();
}

}  // namespace

NodeId maxima_of_bytes(Builder& builder, const ir::Node& node, NodeId windows) {
  const ir::Graph& graph = builder.graph();
  const auto& [kind, axes] = node.get<ir::ReduceAttributes>();
  std::vector<ir::WindowAttributes> sweeps;
  NodeId image = windows;
  for (; graph[image].op == Op::window; image = graph[image].operands[0])
    sweeps.push_back(graph[image].get<ir::WindowAttributes>());
  if (kind != ir::Reduction::max || sweeps.empty() || axes.size() != sweeps.size() ||
      axes.front() != builder.shape(image).rank())
    return no_node;
  std::optional<ir::PadAttributes> widths;
  if (graph[image].op == Op::pad) {
    if (!is_never_greatest(graph, graph[image], sweeps)) return no_node;
    widths = graph[image].get<ir::PadAttributes>();
    image = graph[image].operands[0];
  }
  const std::optional<Coded> coded = find_coding(builder, image);
  const auto is_one = [&](NodeId id) { return builder.shape(id).elements() == 1; };
  if (!coded || coded->scale == no_node || !is_one(coded->scale) ||
      (coded->zero != no_node && !is_one(coded->zero)))
    return no_node;

  // A negative scale turns the order round, as flipping all bits does.
  const DType dtype = builder.dtype(coded->bytes);
  const NodeId scale = builder.reshape(coded->scale, {});
  const NodeId none = builder.full({dtype, {}}, 0);
  const NodeId flips =
      builder.add(Op::select, {builder.add(Op::less, {scale, builder.full(builder.type(scale), 0)}),
                               builder.add(Op::bitwise_not, {none}), none});
  NodeId bytes = builder.elementwise(Op::bitwise_xor, {coded->bytes, flips});
  if (widths)
    bytes = builder.add(Op::pad, {bytes, builder.literal(ir::Scalar::lowest(dtype))}, *widths);
  for (const ir::WindowAttributes& sweep : std::views::reverse(sweeps))
    bytes = builder.add(Op::window, {bytes}, sweep);
  NodeId steps =
      builder.cast(builder.elementwise(Op::bitwise_xor,
                                       {builder.add(Op::reduce, {bytes}, node.attributes), flips}),
                   i32);
  if (coded->zero != no_node)
    steps = builder.elementwise(Op::subtract, {steps, builder.reshape(coded->zero, {})});
  return builder.elementwise(Op::multiply, {builder.cast(steps, node.type.dtype), scale});
}

}  // namespace sinter::passes
