#include "frontend/transforms/eager_sizes.h"

#include <unordered_map>

#include "frontend/core/evaluate.h"
#include "frontend/transforms/region.h"
#include "graph/found_sizes.h"
#include "graph/infer_type.h"
#include "graph/liveness.h"
#include "graph/support/fail.h"
#include "passes/without_prints.h"

namespace sinter::frontend {
namespace {

using ir::Op;

/// What `work` gives, with `node` and the sizes named in any error.
auto blaming(const ir::Node& node, const Substitution& sizes, const auto& work) try {
  return work();
} catch (const Error& error) {
  const std::string known = sizes.bindings().describe();
  fail("{}: {}{}{}", ir::describe(node), error.what(), known.empty() ? "" : ", where ", known);
}

/// `node` at the sizes that are known, without its operands.
ir::Node sized(const ir::Node& node, const Tensors& operands, const Substitution& sizes) {
  return blaming(node, sizes, [&] {
    std::vector<const ir::TensorType*> types;
    for (const Tensor& operand : operands) types.push_back(&node_of(operand).type);
    ir::Attributes attributes = sizes.apply(node.attributes);
    ir::TensorType type = ir::infer_type(node.op, types, attributes);
    return ir::Node{node.op, std::move(type), {}, std::move(attributes), node.origin};
  });
}

void assign(const ir::Node& node, Substitution& sizes, const std::vector<Dim>& symbols,
            const std::vector<Dim>& values, const Substitution& from) {
  blaming(node, from, [&] {
    for (std::size_t i = 0; i < symbols.size(); ++i) {
      if (!symbols[i].is_constant()) sizes.bind(symbols[i], from.apply(values[i]));
    }
  });
}

bool holds(const Tensor& condition) {
  return read_scalar(condition).bits != 0;
}

Tensors follow_branch(const ir::Node& call, const Tensors& operands, Substitution& sizes) {
  const auto& how = call.get<ir::CondAttributes>();
  const bool is_then = holds(operands[0]);
  Substitution within = sizes;
  Tensors results =
      record_with_sizes(is_then ? *how.then : *how.otherwise, passes::part_of(operands, 1), within);
  assign(call, sizes, how.sizes, is_then ? how.then_sizes : how.otherwise_sizes, within);
  return results;
}

Tensors follow_loop(const ir::Node& call, const Tensors& operands, Substitution& sizes) {
  const auto& how = call.get<ir::WhileAttributes>();
  const Tensors others = passes::part_of(operands, how.body->outputs.size());
  Tensors carries = passes::part_of(operands, 0, how.body->outputs.size());
  Substitution within = sizes;
  assign(call, within, how.carried_sizes, how.first_sizes, sizes);
  while (holds(carries[0])) {
    carries = record_with_sizes(*how.body, passes::join(carries, others), within);
    evaluate(carries);
    const Substitution ended = std::exchange(within, sizes);
    assign(call, within, how.carried_sizes, how.next_sizes, ended);
  }
  assign(call, sizes, how.sizes, how.carried_sizes, within);
  return carries;
}

}  // namespace

Tensors record_with_sizes(const ir::Node& call, const Tensors& operands, Substitution& sizes) {
  const bool defines = !ir::sizes_defined_by(call.op, call.attributes).empty();
  // The branch that is not taken may make no sense at these sizes.
  if (call.op == Op::cond && (defines || !ir::sizes_needed_by(call).empty()))
    return follow_branch(call, operands, sizes);
  if (call.op == Op::while_loop && defines) return follow_loop(call, operands, sizes);
  if (call.op == Op::size && defines) {
    const Dim value = read_scalar(operands[0]).to_int64();
    assign(call, sizes, {call.get<ir::SizeAttributes>().symbol}, {value}, sizes);
  } else if (defines) {
    record_with_sizes(passes::without_prints(*ir::bodies_of(call.attributes)[0]), operands, sizes);
  }
  ir::Node known = sized(call, operands, sizes);
  if (call.op == Op::size || call.op == Op::require) return {};
  return record_control(known.op, operands, std::move(known.attributes), std::nullopt);
}

Tensors record_with_sizes(const ir::Graph& graph, const Tensors& inputs, Substitution& sizes) {
  const std::vector<ir::NodeId> last_use = ir::last_uses(graph);
  Tensors tensors(graph.size());
  std::unordered_map<ir::NodeId, Tensors> results_of;
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (last_use[id] == ir::no_node) continue;
    if (node.op == Op::input) {
      tensors[id] = inputs[node.get<ir::InputAttributes>().index];
      continue;
    }
    if (node.op == Op::result) {
      tensors[id] = results_of.at(node.operands[0])[node.get<ir::ResultAttributes>().index];
      continue;
    }
    Tensors operands;
    for (const ir::NodeId operand : node.operands) operands.push_back(tensors[operand]);
    if (ir::is_control(node.op)) {
      results_of[id] = record_with_sizes(node, operands, sizes);
      continue;
    }
    ir::Node known = sized(node, operands, sizes);
    NodePtr made = make_node(node.op, std::move(operands), std::move(known.attributes), known.type);
    made->origin = node.origin;
    made->is_fixed = node.op == Op::literal;
    tensors[id] = TensorAccess::make(std::move(made));
    keep_in_step({&tensors[id], 1});
  }
  Tensors outputs;
  for (const ir::Output& output : graph.outputs) outputs.push_back(tensors[output.node]);
  return outputs;
}

}  // namespace sinter::frontend
