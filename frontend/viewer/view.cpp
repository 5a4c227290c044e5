#include <nlohmann/json.hpp>

#include "frontend/core/graph_access.h"
#include "frontend/viewer/labels.h"
#include "frontend/viewer/timing.h"
#include "graph/io/file.h"
#include "graph/io/graph_json.h"
#include "graph/support/fail.h"
#include "targets/cache/code_generator.h"
#include "targets/target.h"

// The page, which cmake/viewer.cmake puts together, before and after its data.
#include <sinter_viewer_page.h>

namespace sinter {
namespace viewer {
namespace {

using Json = nlohmann::json;

/// Many nodes share an origin, so the page has a table of them.
class Origins {
 public:
  std::size_t number_of(const ir::Origin& origin) {
    const auto [entry, is_new] =
        numbers_.try_emplace({origin.function, origin.scope, origin.location.file,
                              origin.location.line, origin.is_backward},
                             table.size());
    if (is_new) {
      table.push_back({{"call", origin.function},
                       {"scope", origin.scope},
                       {"source", location_text(origin.location)},
                       {"isBackward", origin.is_backward}});
    }
    return entry->second;
  }

  Json table = Json::array();

 private:
  std::map<std::tuple<std::string_view, std::string_view, std::string_view, int, bool>, std::size_t>
      numbers_;
};

Json graph_json(const ir::Graph& graph, Origins& origins, const ir::Origin& caller,
                bool with_bodies) {
  Json nodes = Json::array();
  for (const ir::Node& node : graph.nodes) {
    Json& entry = nodes.emplace_back();
    entry["op"] = op_name(node);
    entry["dtype"] = to_string(node.type.dtype);
    entry["shape"] = to_string(node.type.shape);
    entry["operands"] = node.operands;
    const ir::Origin origin = ir::origin_within(node.origin, caller);
    entry["origin"] = origins.number_of(origin);
    if (with_bodies && ir::is_control(node.op)) {
      for (std::size_t index = 0; const ir::Body& body : ir::bodies_of(node.attributes)) {
        entry["bodies"].push_back({{"title", body_name(node.op, index++)},
                                   {"graph", graph_json(*body, origins, origin, with_bodies)}});
      }
    }
    if (const std::string words = attributes_text(node); !words.empty())
      entry["attributes"] = words;
    if (ir::is_view(node.op)) entry["isView"] = true;
    if (node.op != ir::Op::input) continue;
    const ir::InputKind kind = graph.inputs[node.get<ir::InputAttributes>().index].kind;
    entry["name"] = input_name(graph, node);
    entry["kind"] = ir::input_kind_names[static_cast<std::size_t>(kind)];
  }
  Json outputs = Json::array();
  for (const ir::Output& output : graph.outputs) {
    const std::string name =
        output.replaces ? "new " + input_name(graph, graph[graph.inputs[*output.replaces].node])
                        : output.name;
    outputs.push_back(
        {{"name", name}, {"node", output.node}, {"isState", output.replaces.has_value()}});
  }
  return {{"nodes", std::move(nodes)}, {"outputs", std::move(outputs)}};
}

/// Nothing for a size that changes from one step of a loop to the next.
std::optional<std::int64_t> value_if_fixed(const Dim& size, const ir::Bindings& bindings) {
  std::vector<Dim> symbols;
  ir::collect_symbols(size, symbols);
  const bool is_fixed = std::ranges::all_of(
      symbols, [&](const Dim& symbol) { return bindings.find(symbol).has_value(); });
  return is_fixed ? std::optional(bindings.evaluate(size)) : std::nullopt;
}

/// For each group that is one generated kernel.
std::vector<std::string> loop_nests(const Inspection& inspection) {
  std::vector<std::string> nests(inspection.kernels.size());
  targets::run_on_large_stacks(nests.size(), [&](std::size_t number) {
    const KernelFacts& kernel = inspection.kernels[number];
    const ir::Op op = kernel.main_operation().op;
    if (ir::is_opaque(op) && (op != ir::Op::routine || !kernel.group->bodies.empty())) return;
    const auto* launch =
        std::get_if<targets::KernelLaunch>(&inspection.built.plan.steps[kernel.end_step - 1]);
    if (launch == nullptr) return;
    schedulers::LoopNestRequest request{&inspection.built.sources[launch->kernel], {}};
    for (const targets::ScalarArgument& scalar : launch->scalars) {
      const Dim* size = std::get_if<Dim>(&scalar);
      request.sizes.push_back(size != nullptr ? value_if_fixed(*size, inspection.bindings)
                                              : std::nullopt);
    }
    nests[number] = targets::code_generator().generate(&request);
  });
  return nests;
}

void add_kernels(Json& page, const Inspection& inspection, Origins& origins) {
  std::map<std::string, std::size_t> nest_numbers;
  const std::vector<std::string> nests = loop_nests(inspection);
  Json& kernels = page["kernels"] = Json::array();
  Json& distinct_nests = page["nests"] = Json::array();
  for (std::size_t number = 0; number < nests.size(); ++number) {
    const KernelFacts& facts = inspection.kernels[number];
    const targets::FusionReport::Group& group = *facts.group;
    Json bodies = Json::array();
    for (const targets::FusionReport& body : group.bodies) {
      Json entry{{"title", body_name(facts.main_operation().op, bodies.size())},
                 {"graph", graph_json(body.graph, origins, {}, /*with_bodies=*/false)},
                 {"kernels", inspection.numbers_in(body)}};
      bodies.push_back(std::move(entry));
    }
    const auto [nest, is_new] = nest_numbers.try_emplace(nests[number], distinct_nests.size());
    if (is_new) distinct_nests.push_back(nests[number]);
    Json neighbours = Json::array();
    for (const Neighbour& each : facts.neighbours) {
      neighbours.push_back(
          {{"kernel", each.kernel}, {"relation", each.relation}, {"reason", each.reason}});
    }
    kernels.push_back({{"name", facts.title()},
                       {"isBackward", facts.is_backward},
                       {"holder", facts.holder},
                       {"bodies", std::move(bodies)},
                       {"main", facts.main},
                       {"nodes", group.nodes},
                       {"reads", group.reads},
                       {"writes", group.writes},
                       {"schedule", group.schedule},
                       {"parameters", group.parameters},
                       {"bytesRead", facts.work.bytes_read},
                       {"bytesWritten", facts.work.bytes_written},
                       {"operations", facts.work.operations},
                       {"nest", nest->second},
                       {"neighbours", std::move(neighbours)}});
  }
}

Json arena_json(const Inspection& inspection) {
  const ir::Bindings& bindings = inspection.bindings;
  // Lifetimes count groups, and the page counts the kernels within those too.
  const auto number_of = [&](int group) {
    const std::vector<int>& numbers = inspection.numbers_in(inspection.report());
    return group < std::ssize(numbers) ? numbers[std::max(group, 0)]
                                       : static_cast<int>(inspection.kernels.size());
  };
  Json blocks = Json::array();
  for (const passes::Lifetime& block : inspection.report().arena_blocks) {
    blocks.push_back({{"bytes", bindings.evaluate(block.bytes)},
                      {"first", number_of(block.first_step)},
                      {"last", number_of(block.last_step + 1) - 1}});
  }
  return {{"bytes", bindings.evaluate(inspection.built.plan.arena_bytes)},
          {"blocks", std::move(blocks)}};
}

void add_timing(Json& page, const Timing& timing) {
  page["timing"] = {{"calls", timing.calls},
                    {"bytesPerSecond", timing.bytes_per_second},
                    {"operationsPerSecond", timing.operations_per_second}};
  for (std::size_t number = 0; number < timing.kernels.size(); ++number) {
    const KernelTiming& kernel = timing.kernels[number];
    page["kernels"][number].update(
        {{"seconds", kernel.seconds},
         {"runs", kernel.runs},
         {"floor", kernel.floor_seconds},
         {"bound", kernel.is_bound_by_memory ? "memory" : "arithmetic"}});
  }
}

/// With no `<` in it, no name can end the script element that it stands in.
std::string inert_text(const Json& page) {
  std::string result;
  for (const char each : page.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    if (each == '<')
      result += "\\u003c";
    else
      result += each;
  }
  return result;
}

ExplainOptions with_sizes_of_arguments(const Graph& graph, const ViewOptions& options) {
  ExplainOptions result{options.device, options.dims};
  if (!options.profile_with) return result;
  const std::vector<TensorSpec> inputs = graph.inputs();
  const std::vector<Tensor>& arguments = *options.profile_with;
  if (arguments.size() != inputs.size()) {
    fail("save_view: expected {} arguments to profile with, got {}", inputs.size(),
         arguments.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (int axis = 0; axis < std::min(inputs[i].shape.rank(), arguments[i].rank()); ++axis) {
      const Dim& extent = inputs[i].shape[axis];
      if (ir::is_symbol(extent))
        result.dims.emplace(to_string(extent), arguments[i].shape(axis).value());
    }
  }
  return result;
}

}  // namespace
}  // namespace viewer

void save_view(const Graph& graph, const std::filesystem::path& path, const ViewOptions& options) {
  using namespace viewer;
  // Opened first, so that a bad path fails before anything is timed.
  ir::AtomicFile file(path);
  const Inspection inspection(graph, with_sizes_of_arguments(graph, options));
  Origins origins;
  Json page{
      {"title", options.title.empty() ? path.stem().string() : options.title},
      {"device", to_string(inspection.device)},
      {"deviceSummary", targets::family_of(inspection.device).summary(inspection.device.index())},
      {"sizes", graph.symbols().empty() ? "" : inspection.bindings.describe()}};
  page["traced"] = graph_json(frontend::GraphAccess::get(graph), origins, {}, /*with_bodies=*/true);
  page["optimized"] = graph_json(inspection.graph(), origins, {}, /*with_bodies=*/true);
  page["arena"] = arena_json(inspection);
  add_kernels(page, inspection, origins);
  page["origins"] = std::move(origins.table);
  if (options.profile_with && !inspection.kernels.empty()) {
    add_timing(page, time_kernels(graph, *options.profile_with, inspection));
  }
  file.write(page_before_data);
  file.write(inert_text(page));
  file.write(page_after_data);
  file.commit();
}

}  // namespace sinter
