#include "passes/batch.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "graph/control.h"
#include "passes/batch/lanes.h"
#include "passes/inline_composites.h"

namespace sinter::passes {
namespace batching {

using ir::NodeId;
using ir::Op;

NodeId Batcher::spread(const Lanes& value) const {
  if (value.is_batched) return value.node;
  return builder.broadcast(value.node, ir::sequence_type(builder.type(value.node), size).shape);
}

NodeId Batcher::choose(const Lanes& condition, const Lanes& then, const Lanes& otherwise) const {
  const NodeId first = spread(then);
  const Shape shape = builder.shape(first);
  Shape column(std::vector<Dim>(shape.size(), 1));
  column[0] = size;
  const NodeId mask = builder.broadcast(builder.reshape(spread(condition), column), shape);
  return builder.add(Op::select, {mask, first, spread(otherwise)});
}

NodeId Batcher::swap_first_axes(NodeId node) const {
  std::vector<int> axes(builder.shape(node).size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[0], axes[1]);
  return builder.permute(node, axes);
}

Values Batcher::run(const ir::Graph& original, const Values& inputs) const {
  const ir::Graph graph = inline_composites(original);
  Values values(graph.size());
  std::unordered_map<NodeId, Values> results_of;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    // The nodes of a body that was read from a file have no origin of their own.
    Builder own = *node.origin.function != '\0' ? builder.at(node.origin) : builder;
    Values operands;
    Nodes plain;
    for (const NodeId operand : node.operands) {
      plain.push_back(operands.emplace_back(values[operand]).node);
    }
    if (node.op == Op::input) {
      values[id] = inputs[node.get<ir::InputAttributes>().index];
    } else if (std::ranges::none_of(operands, &Lanes::is_batched)) {
      values[id] = {own.add(node.op, plain, node.attributes)};
    } else if (node.op == Op::result) {
      values[id] = results_of[node.operands[0]][node.get<ir::ResultAttributes>().index];
    } else if (ir::is_control(node.op)) {
      results_of[id] = Batcher{own, size}.control(node, operands);
      values[id].is_batched = true;
    } else {
      values[id] = {Batcher{own, size}.primitive(node, operands), true};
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
