#include "passes/claims/algorithms.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "passes/bodies.h"
#include "passes/inline_composites.h"
#include "passes/merge_equal_nodes.h"
#include "passes/remove_dead_code.h"

namespace sinter::passes {
namespace {

using ir::NodeId;

/// One call of a library.
struct TakenResults {
  const char* library = nullptr;
  /// By the number of each result: its node, and later what stands for that.
  std::map<int, NodeId> nodes;
  std::map<int, NodeId> replacements = {};
};

void add_routine(Builder& builder, const ir::Graph& graph, TakenResults& taken,
                 const Nodes& operands) {
  BodyBuilder body;
  const Nodes inputs = body.inputs(builder.types(operands));
  Nodes outputs;
  for (const auto& [number, id] : taken.nodes)
    outputs.push_back(
        body.at(graph[id].origin).add(ir::Op::composite, inputs, graph[id].attributes));
  const Nodes results =
      add_control(builder, ir::Op::routine, operands,
                  ir::RoutineAttributes{.body = body.finish(outputs), .library = taken.library});
  for (auto result = results.begin(); const auto& [number, id] : taken.nodes)
    taken.replacements[number] = *result++;
}

ir::Graph claim_outermost(const ir::Graph& graph, const AlgorithmTaker& taker) {
  std::unordered_map<Hash, TakenResults> calls;
  std::unordered_map<NodeId, TakenResults*> call_of;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Parameters* parameters = algorithm_of(graph[id]);
    const char* library = parameters != nullptr ? taker(graph, graph[id]) : nullptr;
    if (library == nullptr) continue;
    TakenResults& call = calls[hash_of(std::string_view(library), graph[id].operands,
                                       ir::hash_but_result(*parameters))];
    call.library = library;
    call.nodes.emplace(ir::result_number(*parameters), id);
    call_of.emplace(id, &call);
  }
  return rewrite_with_names(
      graph, [&](Builder& builder, NodeId id, std::span<const NodeId> renamed) {
        const ir::Parameters* parameters = algorithm_of(graph[id]);
        if (parameters == nullptr) return ir::no_node;
        Nodes operands = graph[id].operands;
        for (NodeId& operand : operands) operand = renamed[operand];
        if (!call_of.contains(id))
          return expand_composite(builder, graph[id], operands, /*keeps_whole=*/true);
        TakenResults& call = *call_of.at(id);
        if (call.replacements.empty()) add_routine(builder, graph, call, operands);
        return call.replacements.at(ir::result_number(*parameters));
      });
}

}  // namespace

const ir::Parameters* algorithm_of(const ir::Node& node) {
  const auto* composite = std::get_if<ir::CompositeAttributes>(&node.attributes);
  return composite != nullptr && ir::is_algorithm(*composite->parameters) ? &*composite->parameters
                                                                          : nullptr;
}

ir::Graph claim_algorithms(ir::Graph graph, const AlgorithmTaker& taker) {
  // Results are known to belong together by their operands, so equal ones must be one node.
  while (std::ranges::any_of(graph.nodes, algorithm_of))
    graph = inline_calls(claim_outermost(remove_dead_code(merge_equal_nodes(graph)), taker));
  return graph;
}

const char* library_of(const ir::Node& node) {
  return node.op == ir::Op::routine ? node.get<ir::RoutineAttributes>().library : nullptr;
}

}  // namespace sinter::passes
