#include <sinter/graph_file.h>
#include <sinter/runtime.h>

#include <unordered_map>
#include <unordered_set>

#include "frontend/core/graph_access.h"
#include "graph/io/graph_json.h"
#include "graph/support/fail.h"
#include "passes/autodiff/autodiff.h"
#include "targets/plan/build_plan.h"
#include "targets/target.h"

namespace sinter {
namespace {

/// `seen` has the bodies that were looked at, since many nodes may share one.
void refuse_kernels(const ir::Graph& graph, const std::filesystem::path& path,
                    std::unordered_set<const ir::Graph*>& seen) {
  if (!seen.insert(&graph).second) return;
  for (const ir::Node& node : graph.nodes) {
    if (node.op == ir::Op::kernel) {
      fail(
          "the graph '{}' holds the kernel {}, which is code; if you trust the file, set "
          "allows_kernels, or pass --allow-kernels",
          path.string(), node.get<ir::KernelAttributes>().call().name);
    }
    for (const ir::Body& body : ir::bodies_of(node.attributes)) refuse_kernels(*body, path, seen);
  }
}

/// Tied weights stay tied.
void move_values_to_host(ir::Graph& graph) {
  std::unordered_map<ir::StoragePtr, ir::StoragePtr> copies;
  for (ir::Input& input : graph.inputs) {
    if (input.value == nullptr || input.value->is_on_host()) continue;
    ir::StoragePtr& copy = copies[input.value];
    if (copy == nullptr) copy = targets::transfer(input.value, Device::cpu());
    input.value = copy;
  }
}

ir::Graph graph_at_stage(const ir::Graph& traced, const SaveGraphOptions& options,
                         ir::GraphNotes& notes) {
  if (options.stage == GraphStage::traced) return traced;
  const Device device = options.device.value_or(
      ir::traits_of(default_device()).has_plans ? default_device() : Device::cpu());
  notes.device = to_string(device);
  if (options.stage == GraphStage::optimized) {
    notes.stage = ir::Stage::optimized;
    return targets::optimize(traced, targets::describe(device));
  }
  notes.stage = ir::Stage::fused;
  targets::FusionReport report = targets::build_plan(traced, targets::describe(device)).report;
  for (const targets::FusionReport::Group& group : report.groups) {
    notes.groups.push_back(
        {group.nodes, group.reads, group.writes, group.schedule, group.parameters});
  }
  for (const targets::FusionReport::Refusal& refusal : report.refusals) {
    notes.refusals.push_back({refusal.first_group, refusal.second_group, refusal.reason});
  }
  return std::move(report.graph);
}

}  // namespace

void save_graph(const Graph& graph, const std::filesystem::path& path,
                const SaveGraphOptions& options) {
  ir::GraphNotes notes;
  ir::Graph staged = graph_at_stage(frontend::GraphAccess::get(graph), options, notes);
  move_values_to_host(staged);
  ir::write_graph_json(path, staged, notes);
}

Graph load_graph(const std::filesystem::path& path, Device device) {
  return load_graph(path, {.device = device});
}

Graph load_graph(const std::filesystem::path& path, const LoadGraphOptions& options) {
  ir::GraphFile file = ir::read_graph_json(path, options.map);
  if (std::unordered_set<const ir::Graph*> seen; !options.allows_kernels)
    refuse_kernels(file.graph, path, seen);
  if (file.stage != ir::Stage::traced) {
    // Optimizing dropped any stop_gradient, so a derivative might be silently wrong.
    passes::forbid_derivatives(file.graph, "a graph that was saved at a stage after `traced`");
  }
  return frontend::GraphAccess::make(std::move(file.graph),
                                     options.device ? *options.device : default_device());
}

}  // namespace sinter
