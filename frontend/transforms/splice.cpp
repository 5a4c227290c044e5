#include "frontend/transforms/splice.h"

#include "frontend/core/evaluate.h"

#include "frontend/core/context.h"
#include "frontend/transforms/eager_sizes.h"
#include "graph/found_sizes.h"
#include "graph/liveness.h"
#include "passes/bodies.h"

namespace sinter::frontend {
namespace {

Hash identity_of(const ir::Node& node, const std::vector<Tensor>& tensors) {
  Hasher hasher;
  hasher.add_all(node.op, node.operands.size());
  for (const ir::NodeId operand : node.operands) {
    hasher.add(reinterpret_cast<std::uintptr_t>(&node_of(tensors[operand])));
  }
  ir::hash_attributes(hasher, node.attributes);
  return hasher.finish();
}

Tensor record_node(const ir::Node& node, const std::vector<Tensor>& tensors) {
  std::vector<Tensor> operands;
  operands.reserve(node.operands.size());
  for (const ir::NodeId operand : node.operands) operands.push_back(tensors[operand]);
  NodePtr made = make_node(node.op, std::move(operands), node.attributes, node.type);
  made->origin = node.origin;
  made->is_fixed = node.op == ir::Op::literal;
  return TensorAccess::make(std::move(made));
}

}  // namespace

void Splicer::offer(const ir::Graph& graph, const std::vector<Tensor>& tensors) {
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op != ir::Op::input)
      offered_.emplace(identity_of(graph[id], tensors), tensors[id]);
  }
}

std::vector<Tensor> Splicer::splice(const ir::Graph& graph, const std::vector<Tensor>& inputs,
                                    std::size_t first_output) const {
  if (context.trace == nullptr && !ir::sizes_defined_in(graph).empty()) {
    Substitution sizes;
    return passes::part_of(record_with_sizes(graph, inputs, sizes), first_output);
  }
  const std::vector<ir::NodeId> last_use = ir::last_uses(graph);
  std::vector<Tensor> tensors(graph.size());
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (last_use[id] == ir::no_node) continue;
    if (node.op == ir::Op::input) {
      tensors[id] = inputs[node.get<ir::InputAttributes>().index];
      continue;
    }
    const auto found =
        offered_.empty() ? offered_.end() : offered_.find(identity_of(node, tensors));
    tensors[id] = found != offered_.end() ? found->second : record_node(node, tensors);
  }
  std::vector<Tensor> outputs;
  for (std::size_t i = first_output; i < graph.outputs.size(); ++i) {
    outputs.push_back(tensors[graph.outputs[i].node]);
  }
  keep_in_step(tensors, outputs);
  return outputs;
}

}  // namespace sinter::frontend
