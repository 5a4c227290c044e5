#include "passes/named/gelu.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/types/dtype.h"
#include "passes/bodies.h"
#include "passes/inline_composites.h"

namespace sinter::passes {

using ir::NodeId;
using ir::Op;

ir::CompositeAttributes define_gelu(ir::GeluParameters how, const ir::TensorType& type) {
  BodyBuilder body;
  const NodeId x = body.cast(body.input(type), ir::compute_dtype(type.dtype));
  const auto number = [&](double value) { return body.full(body.type(x), value); };
  // A C library knows its weights file by a digest of such nodes, so their order must stay.
  const NodeId half = body.add(Op::multiply, {number(0.5), x});
  const NodeId one = number(1);
  NodeId gate = ir::no_node;
  if (how.form == ir::GeluParameters::Form::erf) {
    gate = body.add(Op::erf, {body.add(Op::multiply, {x, number(1 / std::numbers::sqrt2)})});
  } else {
    // The tanh is ±1 well before 10, and a cube that overflowed would make the gradient NaN.
    const NodeId bounded =
        body.add(Op::minimum, {body.add(Op::maximum, {x, number(-10)}), number(10)});
    const double slope = std::sqrt(2 / std::numbers::pi);
    const NodeId factor = body.add(
        Op::add,
        {number(slope), body.add(Op::multiply, {number(slope * 0.044715),
                                                body.add(Op::multiply, {bounded, bounded})})});
    gate = body.add(Op::tanh, {body.add(Op::multiply, {bounded, factor})});
  }
  const NodeId result = body.add(Op::multiply, {half, body.add(Op::add, {one, gate})});
  return {"gelu", body.finish({body.cast(result, type.dtype)}), how};
}

ir::Graph inline_gelus(ir::Graph graph) {
  const auto gelu_of = [](const ir::Node& node) {
    return ir::parameters_if<ir::GeluParameters>(node.attributes);
  };
  if (std::ranges::none_of(graph.nodes, gelu_of)) return graph;
  return rewrite(graph, [&](Builder& builder, const ir::Node& node, std::span<const NodeId> x) {
    const ir::GeluParameters* how = gelu_of(node);
    if (how == nullptr) return ir::no_node;
    const NodeId result = expand_composite(builder, node, x);
    // A library's tanh is good only to the precision of a half type.
    const bool suits_library =
        how->form == ir::GeluParameters::Form::tanh && ir::is_half(node.type.dtype);
    return suits_library ? builder.add(Op::as_gelu, {result, x[0]}) : result;
  });
}

}  // namespace sinter::passes
