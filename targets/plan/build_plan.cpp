#include "targets/plan/build_plan.h"

#include <algorithm>
#include <set>

#include "passes/claims/algorithms.h"
#include "passes/claims/operands.h"
#include "passes/fusion/kernel_analysis.h"
#include "passes/fusion/side_by_side.h"
#include "passes/memory/memory_plan.h"
#include "passes/stages/chains.h"
#include "targets/plan/plan_writer.h"
#include "targets/plan/planner.h"
#include "targets/plan/run_passes.h"
#include "targets/plan/tables.h"

namespace sinter::targets {
namespace {

using passes::LoweredGroup;
using schedulers::ScheduledKernel;

std::string_view schedule_of(const ir::Graph& graph, const passes::FusedGroup::Opaque& opaque) {
  if (const ir::Claim* claim = passes::claim_of(graph[opaque.node]))
    return claim->is_attention() ? "library_attention" : "library_convolution";
  if (passes::stages::is_chain(graph[opaque.node])) return schedulers::gpu::Stencils::name;
  const ir::Op op = graph[opaque.node].op;
  return op == ir::Op::routine ? schedulers::cpu::Attention::name : to_string(op);
}

void describe_procedure(const ir::Graph& graph, const passes::FusedGroup::Opaque& opaque,
                        Procedure& procedure, FusionReport::Group& report) {
  if (const char* library = passes::library_of(graph[opaque.node])) {
    const ir::Graph& body = *graph[opaque.node].get<ir::RoutineAttributes>().body;
    report.schedule = "library_" + body[body.outputs[0].node].get<ir::CompositeAttributes>().name;
    report.parameters = {{"library", library}};
    return;
  }
  report.schedule = schedule_of(graph, opaque);
  report.parameters = {{"steps", std::to_string(procedure.steps.size())}};
  // A routine of one kernel is that kernel.
  if (graph[opaque.node].op == ir::Op::routine && procedure.bodies.size() == 1)
    report.parameters = std::exchange(procedure.bodies, {})[0].groups[0].parameters;
}

Procedure plan_procedure(Planner& planner, const ir::Graph& graph,
                         const passes::FusedGroup& group) {
  const ir::Node& node = graph[group.opaque->node];
  if (passes::claim_of(node) != nullptr || passes::library_of(node) != nullptr)
    return plan_claim(graph, group);
  if (passes::stages::is_chain(node)) return plan_stencils(planner, graph, group);
  if (ir::is_collective(node.op)) return plan_collective(node);
  switch (node.op) {
    case ir::Op::routine: return plan_attention(planner, graph, group);
    case ir::Op::print: return plan_print(graph, node);
    case ir::Op::size: return plan_size(planner, node);
    case ir::Op::sort: return plan_sort(planner, graph, node);
    case ir::Op::fourier: return plan_fourier(planner, graph[node.operands[0]].type, node);
    case ir::Op::kernel: return plan_user_kernel(planner, graph, group);
    default: return plan_control(planner, graph, group);
  }
}

/// One for each group; empty unless that is opaque. Each ends with the checks that it makes
/// possible.
std::vector<Procedure> plan_procedures(Planner& planner, const ir::Graph& graph,
                                       passes::Fusion& fusion, std::vector<ir::Requirement> open) {
  const auto reads_size = [&](std::size_t i) {
    return i < fusion.groups.size() && fusion.groups[i].opaque &&
           graph[fusion.groups[i].opaque->node].op == ir::Op::size;
  };
  const LateSizes::Scope scope(planner.sizes);
  std::vector<Procedure> procedures(fusion.groups.size());
  for (std::size_t i = 0; i < procedures.size(); ++i) {
    passes::FusedGroup& group = fusion.groups[i];
    if (!group.opaque) continue;
    procedures[i] = plan_procedure(planner, graph, group);
    group.opaque->workspace_bytes = procedures[i].workspace_bytes;
    const ir::Node& node = graph[group.opaque->node];
    planner.sizes.define(ir::sizes_defined_by(node.op, node.attributes));
    // Reads that follow each other wait for the device only once.
    if (!reads_size(i) || !reads_size(i + 1)) planner.sizes.check(procedures[i].steps, open);
  }
  return procedures;
}

/// Makes one entry of the groups that run side by side.
void report_as_launched(const passes::Fusion& fusion, FusionReport& report) {
  const auto append = [](auto& list, const auto& more) {
    list.insert(list.end(), more.begin(), more.end());
  };
  std::vector<FusionReport::Group> groups;
  std::vector<int> place;
  for (std::size_t i = 0; i < fusion.groups.size(); ++i) {
    FusionReport::Group& own = report.groups[i];
    if (i == 0 || !fusion.groups[i - 1].is_beside_next) {
      groups.push_back(std::move(own));
    } else {
      FusionReport::Group& joined = groups.back();
      for (const auto list : {&FusionReport::Group::nodes, &FusionReport::Group::reads}) {
        std::set all((joined.*list).begin(), (joined.*list).end());
        all.insert((own.*list).begin(), (own.*list).end());
        (joined.*list).assign(all.begin(), all.end());
      }
      append(joined.writes, own.writes);
      append(joined.written_to, own.written_to);
      if (joined.parameters.back().first != "beside") joined.parameters.emplace_back("beside", "");
      std::string& others = joined.parameters.back().second;
      others += (others.empty() ? "" : ", ") + own.schedule;
      joined.end_step = own.end_step;
    }
    place.push_back(static_cast<int>(groups.size()) - 1);
  }
  place.push_back(static_cast<int>(groups.size()));
  report.groups = std::move(groups);
  for (FusionReport::Refusal& refusal : report.refusals) {
    refusal.first_group = place[refusal.first_group];
    refusal.second_group = place[refusal.second_group];
  }
  std::erase_if(report.refusals, [](const FusionReport::Refusal& refusal) {
    return refusal.first_group == refusal.second_group;
  });
  for (passes::Lifetime& block : report.arena_blocks) {
    block.first_step = place[block.first_step];
    block.last_step = place[block.last_step];
  }
}

}  // namespace

Plan Planner::plan(const ir::Graph& graph, std::vector<ir::Requirement> open,
                   FusionReport& report) {
  passes::Fusion fusion =
      fuses_ ? passes::fuse(graph, *rules) : passes::fuse_nothing(graph, *rules);
  // The tuner replaces single launches.
  const bool joins = fuses_ && !keeps_sites_;
  if (joins) passes::place_side_by_side(graph, *rules, fusion);
  std::vector<Step> first_steps;
  sizes.check(first_steps, open);
  std::vector<Procedure> procedures = plan_procedures(*this, graph, fusion, std::move(open));
  for (passes::FusedGroup& group : fusion.groups)
    report.groups.push_back({std::move(group.lowered.nodes), group.reads(), group.writes()});
  for (passes::RefusedMerge& refusal : fusion.refusals) {
    report.refusals.push_back(
        {refusal.first_group, refusal.second_group, std::move(refusal.reason)});
  }
  const passes::MemoryPlan memory =
      passes::plan_memory(graph, fusion, [&](const passes::Slot& slot) {
        return slot.is_sized_by_writer && sizes.allocates() ? std::nullopt
                                                            : sizes.room_for(slot.lifetime.bytes);
      });

  PlanWriter writer(*this, memory, std::move(first_steps), static_cast<int>(fusion.groups.size()));
  for (std::size_t i = 0; i < fusion.groups.size(); ++i) {
    writer.begin_group(static_cast<int>(i));
    passes::FusedGroup& group = fusion.groups[i];
    if (group.opaque) {
      describe_procedure(graph, *group.opaque, procedures[i], report.groups[i]);
      writer.add_procedure(group, std::move(procedures[i]), memory.workspaces[i], report.groups[i]);
      const ir::Node& node = graph[group.opaque->node];
      sizes.define(ir::sizes_defined_by(node.op, node.attributes));
    } else {
      writer.add_group(graph, group, report.groups[i]);
    }
    writer.end_group(report.groups[i]);
  }
  for (const passes::Slot& slot : memory.slots) {
    if (slot.home == passes::Slot::Home::arena) report.arena_blocks.push_back(slot.lifetime);
  }
  Plan plan = writer.finish();
  report_as_launched(fusion, report);
  if (joins && device.joins_launches) use_tables(plan);
  return plan;
}

void Planner::use_tables(Plan& plan) {
  const auto can_join = [&](const KernelLaunch& launch) {
    const schedulers::KernelSource& source = built_.sources[launch.kernel];
    return std::holds_alternative<schedulers::gpu::Pointwise>(source.schedule) &&
           source.beside.empty();
  };
  join_launches(plan.steps, can_join, [&](int kernel) {
    schedulers::KernelSource source = built_.sources[kernel];
    block_of(source.schedule)->takes_table = true;
    return launch_of(std::move(source), {}).kernel;
  });
}

Plan Planner::plan_body(const ir::Graph& body, const ir::Node& call,
                        std::vector<ir::Requirement> open, FusionReport& report) {
  ir::Graph placed = body;
  for (ir::Node& node : placed.nodes) node.origin = ir::origin_within(node.origin, call.origin);
  ++depth_;
  const PlanOptions options{.fuses = fuses_,
                            .when_declined = std::bind_front(&Planner::note_declined, this),
                            .chains_stencils = chains_stencils,
                            .when_passed_over = std::bind_front(&Planner::note_passed_over, this)};
  report.graph = run_passes(std::move(placed), device, options);
  Plan result = plan(report.graph, std::move(open), report);
  --depth_;
  return result;
}

void Planner::note_declined(const ir::Node& node, const std::string& reason) {
  const ir::Claim* claim = passes::claim_of(node);
  const bool is_gradient = claim != nullptr && claim->routine != ir::Claim::Routine::convolution &&
                           claim->routine != ir::Claim::Routine::attention;
  built_.report.declined.push_back(
      {(is_gradient ? "a gradient of " : "") + ir::describe(node), reason});
}

void Planner::note_passed_over(const ir::Node& node, const std::string& reason) {
  // Each of its results is passed over.
  FusionReport::Declined note{ir::describe(node), reason};
  std::vector<FusionReport::Declined>& notes = built_.report.passed_over;
  if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
}

schedulers::Choices Planner::choices_for(const LoweredGroup& group) const {
  if (winners_->choices.empty()) return {};
  const auto found = winners_->choices.find(tuning_key(group));
  return found == winners_->choices.end() ? schedulers::Choices()
                                          : schedulers::Choices(found->second);
}

int Planner::add_site(const LoweredGroup& group) {
  if (!keeps_sites_) return passes::none;
  built_.sites.push_back({tuning_key(group), group});
  return static_cast<int>(built_.sites.size()) - 1;
}

KernelLaunch Planner::launch_of(passes::Kernel kernel, const ScheduledKernel& scheduled) {
  return launch_of({device.architecture, std::move(kernel), scheduled.schedule}, scheduled);
}

KernelLaunch Planner::launch_of(schedulers::KernelSource source, const ScheduledKernel& scheduled) {
  if (passes::multiplies_bytes(source.kernel) || passes::multiplies_pairs(source.kernel))
    source.dots = device.dots;
  const auto [entry, is_new] =
      kernel_numbers_.try_emplace(hash_of(source), static_cast<int>(built_.sources.size()));
  if (is_new) built_.sources.push_back(std::move(source));
  return {.kernel = entry->second,
          .tasks = scheduled.tasks,
          .grain = scheduled.grain,
          .threads = scheduled.threads,
          .scratch_bytes = scheduled.scratch_bytes};
}

Dim Planner::counter_below(const Dim& times) const {
  const std::int64_t most = times.upper_bound();
  return Dim("_step_at_depth_" + std::to_string(depth_), 0,
             most == Dim::unbounded ? most : std::max<std::int64_t>(most - 1, 1));
}

BuiltPlan build_plan(const ir::Graph& graph, const schedulers::DeviceDescription& device,
                     const PlanOptions& options) {
  BuiltPlan built;
  Planner planner(graph, device, built, options);
  PlanOptions reporting = options;
  reporting.when_declined = std::bind_front(&Planner::note_declined, &planner);
  reporting.when_passed_over = std::bind_front(&Planner::note_passed_over, &planner);
  reporting.when_nearly_raised = [&](const ir::Node& node, const std::string& reason) {
    built.report.near_misses.push_back({ir::describe(node), reason});
  };
  built.report.graph = optimize(graph, device, reporting);
  // From the graph as it was given: simplifying may drop the node that a size has to suit.
  std::vector<ir::Requirement> early;
  std::vector<ir::Requirement> late;
  for (ir::Requirement& requirement : ir::requirements_of(graph))
    (ir::has_found_symbol(requirement.slack) ? late : early).push_back(std::move(requirement));
  built.plan = planner.plan(built.report.graph, std::move(late), built.report);
  built.plan.requirements = std::move(early);
  for (const schedulers::KernelSource& source : built.sources)
    built.plan.kernels.push_back(hash_of(source));
  return built;
}

}  // namespace sinter::targets
