#include "frontend/viewer/inspection.h"

#include <sinter/runtime.h>

#include <algorithm>

#include "frontend/core/found_sizes.h"
#include "frontend/core/graph_access.h"
#include "frontend/core/lazy_node.h"
#include "frontend/core/walk.h"
#include "graph/support/fail.h"
#include "graph/support/settings.h"
#include "passes/fixed_values.h"
#include "passes/split_preparation.h"
#include "targets/plan/preparation.h"
#include "targets/target.h"

namespace sinter {
namespace viewer {
namespace {

ir::Bindings bind_symbols(const Graph& graph, std::map<std::string, std::int64_t> dims) {
  ir::Bindings bindings;
  for (const Dim& symbol : ir::symbols_of(frontend::GraphAccess::get(graph))) {
    const auto given = dims.extract(to_string(symbol));
    bindings.bind(symbol,
                  given ? given.mapped()
                        : std::clamp<std::int64_t>(1, symbol.lower_bound(), symbol.upper_bound()));
  }
  if (!dims.empty()) fail("the graph has no dimension named {}", dims.begin()->first);
  return bindings;
}

/// A reason names nodes in full. Beside the names of their kernels, a call and a line are enough.
void shorten(std::string& reason, const ir::Graph& graph, const std::vector<ir::NodeId>& nodes) {
  for (const ir::NodeId id : nodes) {
    const std::string full = ir::describe(graph[id]);
    const std::size_t start = reason.find(full + " ");
    if (start == std::string::npos) continue;
    ir::Node brief{.op = graph[id].op, .origin = graph[id].origin};
    if (brief.origin.location.line > 0) brief.origin.scope = "";
    reason.replace(start, full.size(), ir::describe(brief));
  }
}

void add_neighbours(const targets::FusionReport& report, const std::vector<int>& numbers,
                    std::vector<KernelFacts>& kernels) {
  struct Pair {
    bool is_chain = false;
    std::string reason;
  };
  std::map<std::pair<int, int>, Pair> pairs;
  std::unordered_map<ir::NodeId, int> writers;
  for (int number = 0; number < std::ssize(report.groups); ++number) {
    for (const ir::NodeId read : report.groups[number].reads) {
      if (writers.contains(read)) pairs[{writers[read], number}].is_chain = true;
    }
    for (const ir::NodeId written : report.groups[number].writes) writers[written] = number;
  }
  for (const targets::FusionReport::Refusal& refusal : report.refusals) {
    pairs[{refusal.first_group, refusal.second_group}].reason = refusal.reason;
  }
  for (auto& [groups, pair] : pairs) {
    const int first = numbers[groups.first];
    const int second = numbers[groups.second];
    for (const int number : {first, second}) {
      shorten(pair.reason, report.graph, kernels[number].group->nodes);
      // Fusion never offers these, so it has no refusal to keep.
      const ir::Op op = kernels[number].main_operation().op;
      if (ir::is_opaque(op)) pair.reason = text("{} runs as steps of its own", op);
    }
    if (pair.reason.empty()) pair.reason = "the merge was not tried";
    constexpr const char* sibling = "shares a read with it";
    kernels[first].neighbours.push_back(
        {second, pair.is_chain ? "reads its result" : sibling, pair.reason});
    kernels[second].neighbours.push_back(
        {first, pair.is_chain ? "feeds it" : sibling, pair.reason});
  }
}

}  // namespace

Device device_to_plan_for(const std::optional<Device>& chosen) {
  if (chosen) return *chosen;
  return ir::traits_of(default_device()).has_plans ? default_device() : Device::cpu();
}

Inspection::Inspection(const Graph& inspected, const ExplainOptions& options)
    : device(device_to_plan_for(options.device)), bindings(bind_symbols(inspected, options.dims)) {
  const ir::Graph& traced = frontend::GraphAccess::get(inspected);
  const std::optional<passes::PreparedGraph> split =
      passes::split_preparation(traced, targets::weight_forms_for(device),
                                [](const passes::PreparedGraph& /*check*/) { return true; });
  const ir::Graph& rest = split ? split->rest : traced;
  std::vector<ir::StoragePtr> stored;
  stored.reserve(traced.inputs.size());
  for (const ir::Input& input : traced.inputs)
    stored.push_back(passes::is_stored(input) ? input.value : nullptr);
  const std::optional<passes::PackedGraph> packed =
      targets::use_packed_weights_on(device, rest, stored);
  ir::Graph planned = packed ? packed->graph : rest;
  const frontend::ReportedSizes reported(planned);
  built = targets::build_plan(planned, targets::describe(device), {.fuses = settings().fusion});
  numbers_.try_emplace(&report());
  for (const targets::ListedKernel& kernel : targets::list_kernels(report())) {
    numbers_[kernel.report].push_back(static_cast<int>(kernels.size()));
    for (const targets::FusionReport& body : kernel.group->bodies) numbers_.try_emplace(&body);
    kernels.push_back({kernel, targets::kernel_work(kernel.graph(), *kernel.group, bindings)});
  }
  for (const auto& [own, numbers] : numbers_) add_neighbours(*own, numbers, kernels);
}

}  // namespace viewer

Graph pending_graph(const std::vector<Tensor>& tensors) {
  using namespace frontend;
  for (const Tensor& tensor : tensors) {
    if (node_of(tensor).trace != 0)
      fail("pending_graph: it cannot look into a trace; use the graph that trace() returns");
  }
  const Walk walk(tensors, [](const LazyNode& node) {
    return node.op == ir::Op::literal || !node.is_evaluated();
  });
  ir::Graph graph = walk.to_graph();
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) graph.inputs[i].name = text("input{}", i);
  for (const Tensor& tensor : tensors) {
    graph.add_output(text("output{}", graph.outputs.size()), Walk::id_of(tensor));
  }
  return GraphAccess::make(std::move(graph));
}

}  // namespace sinter
