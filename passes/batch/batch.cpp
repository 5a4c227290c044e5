#include "passes/batch.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "graph/control.h"
#include "passes/batch/lanes.h"
#include "passes/inline_composites.h"
#include "passes/named/attention.h"
#include "passes/named/convolution.h"

namespace sinter::passes {
namespace batching {

using ir::NodeId;
using ir::Op;

namespace {

std::optional<ir::Parameters> with_leading_axis(const ir::Parameters& parameters) {
  return std::visit(
      [](const auto& held) -> std::optional<ir::Parameters> {
        if constexpr (requires { held.with_leading_axis(); }) return held.with_leading_axis();
        return std::nullopt;
      },
      parameters);
}

}  // namespace

NodeId Batcher::spread(const Lanes& value) const {
  if (value.is_batched) return value.node;
  return builder.broadcast(value.node, ir::sequence_type(builder.type(value.node), size).shape);
}

NodeId Batcher::choose(const Lanes& condition, const Lanes& then, const Lanes& otherwise) const {
  const NodeId first = spread(then);
  const Shape shape = builder.shape(first);
  Shape column(std::vector<Dim>(shape.size(), 1));
  column[0] = size;
  const NodeId holds = builder.broadcast(builder.reshape(spread(condition), column), shape);
  return builder.add(Op::select, {holds, first, spread(otherwise)});
}

NodeId Batcher::swap_first_axes(NodeId node) const {
  std::vector<int> axes(builder.shape(node).size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[0], axes[1]);
  return builder.permute(node, axes);
}

NodeId Batcher::any(NodeId condition) const {
  return builder.reduce(ir::Reduction::max, condition, {0});
}

NodeId Batcher::on_and(NodeId condition) const {
  return mask.lanes == ir::no_node ? condition
                                   : builder.add(Op::bitwise_and, {mask.lanes, condition});
}

Lanes Batcher::masked_indices(const Lanes& indices) const {
  if (mask.lanes == ir::no_node || (!indices.is_batched && !mask.may_all_be_off)) return indices;
  const ir::TensorType type = builder.type(indices.node);
  const NodeId zeros = builder.full(type, 0);
  if (indices.is_batched) return {choose({mask.lanes, true}, indices, {zeros, true}), true};
  const NodeId is_wanted = builder.broadcast(any(mask.lanes), type.shape);
  return {builder.add(Op::select, {is_wanted, indices.node, zeros})};
}

NodeId Batcher::named(const ir::Node& node, const Values& operands) const {
  const auto& composite = node.get<ir::CompositeAttributes>();
  if (const std::optional<ir::Parameters> widened = with_leading_axis(*composite.parameters)) {
    Nodes all;
    for (const Lanes& operand : operands) all.push_back(spread(operand));
    auto body = std::make_shared<const ir::Graph>(
        batch(*composite.body, std::vector<bool>(all.size(), true), size));
    return builder.add(Op::composite, std::move(all),
                       ir::CompositeAttributes{composite.name, std::move(body), *widened});
  }
  // The lanes of a convolution's first operand alone are one more axis of its batch.
  const auto* convolution = ir::parameters_if<ir::ConvolutionParameters>(node.attributes);
  if (convolution != nullptr &&
      convolution->part != ir::ConvolutionParameters::Part::weight_gradient &&
      std::ranges::none_of(part_of(operands, 1), &Lanes::is_batched))
    return add_convolution(builder, *convolution, nodes_of(operands));
  const std::optional<Attention> found = Attention::of(node, nodes_of(operands));
  if (!found) return spread(run(*composite.body, operands)[0]);
  Attention attention = *found;
  const int rank = node.type.shape.rank();
  for (auto lanes = operands.begin(); const Attention::Role role : attention.how.roles()) {
    const Lanes& operand = *lanes++;
    if (role < Attention::Role::scale || role > Attention::Role::kept) {
      attention[role] = spread(operand);
    } else if (operand.is_batched) {
      Shape shape = builder.shape(operand.node);
      while (shape.rank() <= rank) shape.insert(1, 1);
      attention[role] = builder.reshape(operand.node, shape);
    }
  }
  return add_attention(builder, attention, attention.how.part);
}

Values Batcher::run(const ir::Graph& original, const Values& inputs) const {
  const ir::Graph graph = inline_others(original);
  Values values(graph.size());
  std::unordered_map<NodeId, Values> results_of;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    Builder own = builder.within(node.origin);
    const Batcher at_node{own, size, mask};
    Values operands;
    for (const NodeId operand : node.operands) operands.push_back(values[operand]);
    if (node.op == Op::gather || node.op == Op::scatter)
      operands[1] = at_node.masked_indices(operands[1]);
    if (node.op == Op::input) {
      values[id] = inputs[node.get<ir::InputAttributes>().index];
    } else if (std::ranges::none_of(operands, &Lanes::is_batched)) {
      values[id] = {own.add(node.op, nodes_of(operands), node.attributes)};
    } else if (node.op == Op::result) {
      values[id] = results_of[node.operands[0]][node.get<ir::ResultAttributes>().index];
    } else if (node.op == Op::composite) {
      values[id] = {at_node.named(node, operands), true};
    } else if (ir::is_control(node.op)) {
      results_of[id] = at_node.control(node, operands);
      values[id].is_batched = true;
    } else {
      values[id] = {at_node.primitive(node, operands), true};
    }
  }
  Values outputs;
  for (const ir::Output& output : graph.outputs) outputs.push_back(values[output.node]);
  return outputs;
}

}  // namespace batching

ir::Graph batch(const ir::Graph& graph, const std::vector<bool>& is_batched, const Dim& size) {
  BodyBuilder builder;
  const batching::Batcher batcher{builder, size};
  batching::Values inputs;
  for (const ir::TensorType& type : ir::input_types(graph)) {
    const bool has_lanes = is_batched[inputs.size()];
    inputs.push_back({builder.input(has_lanes ? ir::sequence_type(type, size) : type), has_lanes});
  }
  Nodes outputs;
  for (const batching::Lanes& output : batcher.run(graph, inputs)) {
    outputs.push_back(batcher.spread(output));
  }
  return *builder.finish(outputs);
}

}  // namespace sinter::passes
