#include "targets/plan/build_plan.h"

#include <unordered_map>
#include <unordered_set>

#include "graph/support/overloaded.h"
#include "passes/fusion/fuse.h"
#include "passes/inline_composites.h"
#include "passes/memory/memory_plan.h"
#include "passes/simplify.h"
#include "schedulers/rules/device_rules.h"

namespace sinter::targets {
namespace {

using passes::LoweredGroup;
using schedulers::LibraryMatmul;
using schedulers::ScheduledKernel;

void describe_schedule(const ScheduledKernel& scheduled, const LoweredGroup& group,
                       FusionReport::Group& report) {
  const schedulers::Schedule& schedule = scheduled.schedule;
  const auto extents = [&](int begin, int end) {
    Shape shape;
    for (int axis = begin; axis < end; ++axis) shape.push_back(group.dim(axis));
    return to_string(shape);
  };
  const auto add = [&](const char* name, const Dim& value) {
    if (value != 0) report.parameters.emplace_back(name, to_string(value));
  };
  report.schedule = to_string(schedule.kind);
  report.parameters = {{"outer_loops", extents(0, group.kernel.outer_axes)},
                       {"inner_loops", extents(group.kernel.outer_axes, group.kernel.axes())},
                       {"vector_axis", std::to_string(schedule.vector_axis)}};
  add("lanes", schedule.lanes);
  add("tasks", scheduled.tasks);
  add("tile", schedule.tile);
  add("tile_rows", schedule.tile_rows);
  add("tile_columns", schedule.tile_columns);
  add("staged_values", schedule.staged.size());
  add("packed", schedule.is_packed);
  add("resident_steps", schedule.resident_steps);
  if (schedule.span != passes::none) add("span", group.dim(schedule.span));
  if (schedule.row_span != passes::none) add("row_span", group.dim(schedule.row_span));
}

/// Turns fused groups and their memory into steps.
class PlanWriter {
 public:
  PlanWriter(const schedulers::DeviceDescription& device, const passes::MemoryPlan& memory,
             BuiltPlan& built)
      : device_(device), memory_(memory), built_(built), plan_(built.plan) {}

  void add_group(passes::FusedGroup& group, const schedulers::DeviceRules& rules,
                 FusionReport::Group& report) {
    if (group.base) add_copy({memory_.slot_of[*group.base], memory_.slot_of[group.writes()[0]]});
    std::visit(Overloaded{[&](const ScheduledKernel& scheduled) {
                            describe_schedule(scheduled, group.lowered, report);
                            add_launch(group.lowered, scheduled);
                          },
                          [&](const LibraryMatmul& matmul) {
                            report.schedule = "library_matmul";
                            add_matmul(group.lowered, matmul);
                          }},
               rules.schedule(group.lowered));
  }

  void finish() {
    for (const passes::SlotCopy& copy : memory_.final_copies) add_copy(copy);
    for (const int slot : memory_.outputs) plan_.outputs.push_back(buffer_at(slot));
    for (const passes::Slot& slot : memory_.slots) {
      if (slot.home != passes::Slot::Home::result) continue;
      plan_.results.resize(std::max<std::size_t>(plan_.results.size(), slot.index + 1));
      plan_.results[slot.index] = slot.lifetime.bytes;
    }
    // All kernels use the same scratch, at the arena's end, so that it stays in the cache.
    plan_.arena_bytes = memory_.arena_bytes + scratch_bytes_ * device_.workers;
  }

 private:
  Buffer buffer_at(int slot_number) const {
    const passes::Slot& slot = memory_.slots[slot_number];
    switch (slot.home) {
      case passes::Slot::Home::input: return {Buffer::Allocation::input, slot.index, 0};
      case passes::Slot::Home::result: return {Buffer::Allocation::result, slot.index, 0};
      default: return {Buffer::Allocation::arena, 0, slot.offset};
    }
  }

  Buffer buffer_of(const LoweredGroup::Buffer& buffer) const {
    return buffer.node == ir::no_node ? Buffer{Buffer::Allocation::status}
                                      : buffer_at(memory_.slot_of[buffer.node]);
  }

  void add_copy(const passes::SlotCopy& copy) {
    if (copy.source == copy.destination) return;
    plan_.steps.emplace_back(Copy{buffer_at(copy.source), buffer_at(copy.destination),
                                  memory_.slots[copy.source].lifetime.bytes});
  }

  void add_launch(LoweredGroup& group, const ScheduledKernel& scheduled) {
    schedulers::KernelSource source{device_.architecture, std::move(group.kernel),
                                    scheduled.schedule};
    const auto [entry, is_new] =
        kernel_numbers_.try_emplace(hash_of(source), static_cast<int>(plan_.kernels.size()));
    if (is_new) {
      plan_.kernels.push_back(entry->first);
      built_.sources.push_back(std::move(source));
    }
    KernelLaunch launch{.kernel = entry->second,
                        .scalars = std::move(group.scalars),
                        .tasks = scheduled.tasks,
                        .grain = scheduled.grain,
                        .threads = scheduled.threads,
                        .scratch_bytes = scheduled.scratch_bytes};
    for (const LoweredGroup::Buffer& buffer : group.buffers) {
      launch.buffers.push_back({buffer_of(buffer), buffer.is_read, buffer.is_written});
    }
    if (!device_.is_gpu() && launch.scratch_bytes != 0) {
      launch.scratch_bytes = ir::round_up(launch.scratch_bytes, passes::arena_alignment);
      launch.scratch = {Buffer::Allocation::arena, 0, memory_.arena_bytes};
      if (scratch_sizes_.insert(hash_of(launch.scratch_bytes)).second)
        scratch_bytes_ = max(scratch_bytes_, launch.scratch_bytes);
    }
    plan_.steps.emplace_back(std::move(launch));
  }

  void add_matmul(const LoweredGroup& group, const LibraryMatmul& matmul) {
    const auto matrix = [&](const LibraryMatmul::Operand& operand) {
      Buffer buffer = buffer_of(group.buffers[operand.buffer]);
      buffer.offset = buffer.offset + operand.offset * size_of(matmul.dtype);
      return Matrix{buffer, operand.row_stride, operand.column_stride, operand.batch_stride};
    };
    plan_.steps.emplace_back(MatmulCall{matmul.dtype, matmul.batches, matmul.rows, matmul.columns,
                                        matmul.depth, matrix(matmul.left), matrix(matmul.right),
                                        buffer_of(group.buffers[matmul.result])});
  }

  const schedulers::DeviceDescription& device_;
  const passes::MemoryPlan& memory_;
  BuiltPlan& built_;
  Plan& plan_;
  std::unordered_map<Hash, int> kernel_numbers_;
  std::unordered_set<Hash> scratch_sizes_;
  Dim scratch_bytes_;
};

}  // namespace

ir::Graph optimize(const ir::Graph& graph, const schedulers::DeviceDescription& device) {
  const auto rules = schedulers::rules_for(device);
  ir::Graph result = graph;
  for (ir::NodeId id = 0; id < result.size(); ++id) result.nodes[id].origin.traced = id;
  result = passes::simplify(passes::inline_composites(result));
  result = passes::legalize(result, rules->vector_products());
  result = passes::split_reductions(
      result, [&](const passes::ReductionSize& size) { return rules->reduction_parts(size); });
  return passes::simplify(result);
}

BuiltPlan build_plan(const ir::Graph& graph, const schedulers::DeviceDescription& device) {
  const auto rules = schedulers::rules_for(device);
  BuiltPlan built;
  FusionReport& report = built.report;
  // From the graph as it was given: simplifying may drop the node that a size has to suit.
  built.plan.requirements = ir::requirements_of(graph);
  report.graph = optimize(graph, device);

  passes::Fusion fusion = passes::fuse(report.graph, *rules);
  for (passes::FusedGroup& group : fusion.groups) {
    report.groups.push_back({std::move(group.lowered.nodes), group.reads(), group.writes()});
  }
  for (passes::RefusedMerge& refusal : fusion.refusals) {
    report.refusals.push_back(
        {refusal.first_group, refusal.second_group, std::move(refusal.reason)});
  }
  const passes::MemoryPlan memory = passes::plan_memory(report.graph, fusion);

  PlanWriter writer(device, memory, built);
  for (std::size_t group = 0; group < fusion.groups.size(); ++group) {
    writer.add_group(fusion.groups[group], *rules, report.groups[group]);
  }
  writer.finish();
  return built;
}

}  // namespace sinter::targets
