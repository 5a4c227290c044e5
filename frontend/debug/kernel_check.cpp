#include "frontend/debug/kernel_check.h"

#include <cstring>
#include <map>

#include "graph/found_sizes.h"
#include "graph/interpreter.h"
#include "graph/support/fail.h"
#include "graph/support/log.h"
#include "passes/rewriter.h"
#include "passes/without_prints.h"
#include "targets/profile/kernel_summary.h"
#include "targets/run/difference.h"

namespace sinter::debug {
namespace {

using ir::NodeId;
using targets::Buffer;
using Values = std::map<NodeId, ir::StoragePtr>;

ir::StoragePtr on_host(const targets::Argument& argument) {
  if (argument.storage != nullptr) return targets::transfer(argument.storage, Device::cpu());
  ir::StoragePtr storage = ir::allocate_host(size_of(argument.scalar.dtype));
  argument.scalar.store(storage->address());
  return storage;
}

/// Computes `wanted` from the nearest of the values that are known. For a node that defines sizes
/// it gives those, after the others.
std::vector<ir::StoragePtr> interpret_part(const ir::Graph& graph,
                                           const std::vector<NodeId>& wanted, const Values& known,
                                           const ir::Bindings& bindings) {
  std::map<NodeId, NodeId> renamed;
  for (std::vector<NodeId> pending = wanted; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!renamed.emplace(id, ir::no_node).second || known.contains(id)) continue;
    pending.insert(pending.end(), graph[id].operands.begin(), graph[id].operands.end());
  }
  ir::Graph part;
  std::vector<ir::StoragePtr> inputs;
  for (auto& [id, new_id] : renamed) {
    const ir::Node& node = graph[id];
    if (known.contains(id)) {
      new_id = part.add_input("", ir::InputKind::argument, node.type);
      inputs.push_back(known.at(id));
      continue;
    }
    std::vector<NodeId> operands = node.operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    new_id = part.add(node.op, std::move(operands), node.attributes, node.origin);
  }
  for (const NodeId id : wanted) {
    if (!ir::is_control(graph[id].op)) part.add_output("", renamed[id]);
    for (const Dim& size : ir::sizes_defined_by(graph[id].op, graph[id].attributes))
      part.add_output("", part.add(ir::Op::dimension, {}, ir::DimensionAttributes{size}));
  }
  return ir::interpret(passes::without_prints(std::move(part)), inputs, bindings);
}

}  // namespace

ir::Graph keep_all_results(ir::Graph graph, targets::BuiltPlan& built) {
  targets::Plan& plan = built.plan;
  const std::vector<targets::Step> steps = std::exchange(plan.steps, {});
  auto next = steps.begin();
  for (targets::FusionReport::Group& group : built.report.groups) {
    const auto end = steps.begin() + group.end_step;
    group.first_step = static_cast<int>(plan.steps.size());
    plan.steps.insert(plan.steps.end(), std::exchange(next, end), end);
    group.end_step = static_cast<int>(plan.steps.size());
    if (!plan.steps.empty() && std::holds_alternative<targets::Collective>(plan.steps.back()))
      plan.steps.emplace_back(targets::Await{});
    for (std::size_t i = 0; i < group.writes.size(); ++i) {
      const ir::TensorType& type = built.report.graph[group.writes[i]].type;
      const Buffer copy{Buffer::Allocation::result, static_cast<int>(plan.results.size()), 0};
      const bool is_late = ir::has_found_symbol(type.bytes());
      plan.results.push_back(is_late ? 0 : type.bytes());
      if (is_late) plan.steps.emplace_back(targets::Allocate{copy, type.bytes()});
      plan.outputs.push_back(copy);
      plan.steps.emplace_back(targets::Copy{group.written_to[i], copy, type.bytes()});
      graph.add_output("", passes::Builder(graph, {}).full(type, 0));
    }
  }
  plan.steps.insert(plan.steps.end(), next, steps.end());
  return graph;
}

void check_kernels(const ObservedPlan& plan, std::span<const targets::Argument> arguments,
                   std::span<const ir::StoragePtr> kept, const ir::Bindings& given) {
  ir::Bindings bindings = given;
  const targets::FusionReport& report = plan.built.report;
  const ir::Graph& graph = report.graph;
  Values known;
  for (std::size_t i = 0; i < arguments.size(); ++i)
    known[graph.inputs[i].node] = on_host(arguments[i]);
  auto next = kept.begin();
  for (std::size_t number = 0; number < plan.kernels.size(); ++number) {
    const targets::ListedKernel& kernel = plan.kernels[number];
    if (kernel.holder != passes::none) continue;  // Its holder is checked whole.
    const targets::FusionReport::Group& group = *kernel.group;
    // Reading the results comes first, so that a bad index is reported as it always is.
    Values results;
    for (const NodeId id : group.writes) results[id] = targets::transfer(*next++, Device::cpu());
    const std::string subject = text("kernel {} ({}) on {}, for {},", number, kernel.name,
                                     plan.device, ir::describe(kernel.main_operation()));
    const ir::Node& main = kernel.main_operation();
    const std::vector<Dim> sizes = ir::sizes_defined_by(main.op, main.attributes);
    std::vector<NodeId> wanted = group.writes;
    if (!sizes.empty()) wanted.push_back(kernel.main);
    std::vector<ir::StoragePtr> expected;
    try {
      expected = interpret_part(graph, wanted, known, bindings);
      for (auto size = sizes.rbegin(); size != sizes.rend(); ++size, expected.pop_back()) {
        std::int64_t value = 0;
        std::memcpy(&value, expected.back()->address(), sizeof value);
        bindings.bind(*size, value);
      }
    } catch (const Error& error) {
      // As for a kernel that a user wrote.
      log_line(text("{} has no reference: {}", subject, error.what()));
      expected.clear();
    }
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const ir::Node& node = graph[group.writes[i]];
      const ir::Storage& result = *results[group.writes[i]];
      const std::string how =
          std::cmp_less(result.bytes(), bindings.evaluate(node.type.bytes()))
              ? "in its size"
              : targets::difference(node.type.dtype, bindings.evaluate(node.type.shape.elements()),
                                    result, *expected[i]);
      if (!how.empty()) log_line(text("{} differs from the reference {}", subject, how));
    }
    known.merge(results);
  }
}

}  // namespace sinter::debug
