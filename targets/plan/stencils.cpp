// The steps of a chain of stencils: its tables, its one kernel, and for sizes that do not suit that
// kernel, the same chain kernel by kernel.

#include "schedulers/rules/stencils.h"

#include <utility>

#include "graph/support/fail.h"
#include "passes/remove_dead_code.h"
#include "targets/plan/planner.h"

namespace sinter::targets {
namespace {

using passes::stages::TiledProgram;

constexpr Buffer chain_result{Buffer::Allocation::result, 0, 0};

/// Gives the place of each source of the program.
std::vector<Buffer> add_tables(Planner& planner, Procedure& procedure, ir::Graph body,
                               const ir::Node& call, const std::vector<ir::NodeId>& sources,
                               const std::vector<Buffer>& operands) {
  std::vector<Buffer> tables;
  body.outputs.clear();
  for (const ir::NodeId table : std::span(sources).subspan(operands.size())) {
    body.add_output("", table);
    tables.push_back(procedure.reserve(body[table].type.bytes()));
  }
  if (!tables.empty())
    add_body(planner, procedure, passes::remove_dead_code(std::move(body)), call, operands, tables);
  tables.insert(tables.begin(), operands.begin(), operands.end());
  return tables;
}

void add_tiles(Planner& planner, Procedure& procedure, const ir::Graph& body, const ir::Node& call,
               const TiledProgram& tiled, const std::vector<Buffer>& places) {
  const passes::stages::Terms& terms = tiled.translation.terms;
  const schedulers::ScheduledKernel scheduled =
      schedulers::schedule_stencils(tiled, planner.device);
  schedulers::KernelSource source{
      .architecture = planner.device.architecture,
      .schedule = scheduled.schedule,
      .stages = {std::make_shared<passes::stages::Program>(terms.program), hash_of(terms.program)}};
  std::vector<BufferUse> buffers;
  std::vector<ScalarArgument> extents;
  const auto add = [&](const Buffer& buffer, const ir::TensorType& type, bool is_result) {
    buffers.push_back({buffer, !is_result, is_result, type.bytes()});
    source.kernel.buffers.push_back(type.dtype);
    source.user.ranks.push_back(type.shape.rank());
    extents.insert(extents.end(), type.shape.begin(), type.shape.end());
  };
  for (const ir::NodeId node : tiled.translation.sources)
    add(places[buffers.size()], body[node].type, false);
  add(chain_result, body[body.outputs[0].node].type, true);
  source.kernel.scalars.assign(terms.arguments.size(), i64);
  source.user.operands = static_cast<int>(places.size());
  for (std::size_t i = 0; i < places.size() + terms.arguments.size(); ++i)
    source.user.arguments.push_back(text("argument_{}", i));

  KernelLaunch launch = planner.launch_of(std::move(source), scheduled);
  launch.buffers = std::move(buffers);
  launch.scalars.assign(terms.arguments.begin(), terms.arguments.end());
  if (!planner.device.is_gpu()) {
    add_pipeline_arguments(launch, extents, call);
    launch.scratch = procedure.reserve(launch.scratch_bytes * planner.device.workers);
  }
  procedure.steps.emplace_back(std::move(launch));
}

void add_other_sizes(Planner& planner, Procedure& procedure, const ir::Node& call,
                     const std::vector<Buffer>& operands, const Dim& times) {
  // Only one of the two runs, so they share the workspace.
  const Dim tiled_bytes = std::exchange(procedure.workspace_bytes, 0);
  const std::size_t head = procedure.steps.size();
  procedure.steps.emplace_back(Repeat{});
  const bool chained = std::exchange(planner.chains_stencils, false);
  add_body(planner, procedure, *call.get<ir::RoutineAttributes>().body, call, operands,
           {chain_result});
  planner.chains_stencils = chained;
  procedure.steps[head] =
      Repeat{planner.counter_below(1), times, static_cast<int>(procedure.steps.size() - head - 1)};
  procedure.workspace_bytes = max(tiled_bytes, times * procedure.workspace_bytes);
}

}  // namespace

Procedure plan_stencils(Planner& planner, const ir::Graph& graph, const passes::FusedGroup& group) {
  const ir::Node& call = graph[group.opaque->node];
  const ir::Graph& body = *call.get<ir::RoutineAttributes>().body;
  const TiledProgram tiled =
      passes::stages::tile(body, schedulers::tile_rules(planner.device)).value();
  std::vector<Buffer> operands;
  operands.reserve(call.operands.size());
  for (int index = 0; index < std::ssize(call.operands); ++index)
    operands.push_back({Buffer::Allocation::input, index, 0});

  Procedure procedure;
  add_tiles(planner, procedure, body, call, tiled,
            add_tables(planner, procedure, body, call, tiled.translation.sources, operands));
  if (tiled.suits_sizes != 1)
    add_other_sizes(planner, procedure, call, operands, 1 - tiled.suits_sizes);
  return procedure;
}

}  // namespace sinter::targets
