#include "targets/plan/plan_writer.h"

#include "graph/support/overloaded.h"
#include "targets/plan/describe_schedule.h"

namespace sinter::targets {
namespace {

const ir::Node& product_in(const ir::Graph& graph, const FusionReport::Group& group) {
  return graph[*std::ranges::max_element(
      group.nodes, {}, [&](ir::NodeId id) { return graph[id].op == ir::Op::matmul; })];
}

}  // namespace

PlanWriter::PlanWriter(Planner& planner, const passes::MemoryPlan& memory,
                       std::vector<Step> first_steps, int groups)
    : planner_(planner),
      memory_(memory),
      plan_{.steps = std::move(first_steps)},
      allocations_(groups + 1),
      releases_(groups + 2) {
  using Home = passes::Slot::Home;
  LateSizes& sizes = planner.sizes;
  for (const passes::Slot& slot : memory.slots) {
    const auto& [bytes, first_group, last_group] = slot.lifetime;
    const auto number = static_cast<int>(places_.size());
    if (slot.home == Home::input) {
      places_.push_back({Buffer::Allocation::input, slot.index, 0});
    } else if (slot.home == Home::arena) {
      places_.push_back({Buffer::Allocation::arena, 0, slot.offset});
    } else if (slot.home == Home::block) {
      allocations_[first_group].push_back(number);
      releases_[last_group + 1].push_back(places_.emplace_back(sizes.new_block()).index);
    } else {
      places_.push_back({Buffer::Allocation::result, slot.index, 0});
      plan_.results.resize(std::max<std::size_t>(plan_.results.size(), slot.index + 1));
      if (sizes.is_known(bytes)) {
        plan_.results[slot.index] = bytes;
      } else if (sizes.allocates()) {
        allocations_[first_group].push_back(number);
      } else {
        plan_.results[slot.index] = sizes.room_for(bytes).value();
      }
    }
  }
}

void PlanWriter::begin_group(int number) {
  group_ = number;
  // To wait for a collective waits for all earlier ones too.
  if (const auto latest = std::find(ends_.rbegin(), ends_.rend(), number); latest != ends_.rend()) {
    plan_.steps.emplace_back(Await{static_cast<int>(latest - ends_.rbegin())});
    ends_.erase(ends_.begin(), latest.base());
  }
  for (const int block : releases_[number]) plan_.steps.emplace_back(Release{block});
  for (const int slot : allocations_[number]) {
    // Otherwise the group itself defines the size.
    if (const Dim& bytes = memory_.slots[slot].lifetime.bytes; planner_.sizes.is_known(bytes))
      plan_.steps.emplace_back(Allocate{places_[slot], bytes});
  }
}

void PlanWriter::add_procedure(const passes::FusedGroup& group, Procedure procedure, int workspace,
                               FusionReport::Group& report) {
  report.bodies = std::move(procedure.bodies);
  for (FusionReport& body : report.bodies)
    body.first_step += static_cast<int>(plan_.steps.size()) - steps_in_groups_;
  if (group.opaque->ends_before) ends_.push_back(*group.opaque->ends_before);
  const std::vector<ir::NodeId> results = group.writes();
  append_steps(plan_.steps, std::move(procedure.steps), [&](const Buffer& buffer) {
    if (buffer.allocation == Buffer::Allocation::arena) return places_[workspace];
    const bool is_operand = buffer.allocation == Buffer::Allocation::input;
    return places_[memory_.slot_of[(is_operand ? group.opaque->operands : results)[buffer.index]]];
  });
}

void PlanWriter::add_group(const ir::Graph& graph, passes::FusedGroup& group,
                           FusionReport::Group& report) {
  if (group.base) add_copy({memory_.slot_of[*group.base], memory_.slot_of[group.writes()[0]]});
  schedulers::Choices choices = planner_.choices_for(group.lowered);
  const int site = planner_.add_site(group.lowered);
  std::visit(Overloaded{[&](const schedulers::ScheduledKernel& scheduled) {
                          if (scheduled.objection)
                            planner_.note_declined(product_in(graph, report), *scheduled.objection);
                          describe_schedule(scheduled, group.lowered, report);
                          add_launch(group.lowered, scheduled, site);
                        },
                        [&](const schedulers::LibraryMatmul& matmul) {
                          report.schedule = "library_matmul";
                          add_matmul(group.lowered, matmul);
                        }},
             planner_.rules->schedule(group.lowered, choices));
  if (!group.is_beside_next) launch_waiting();
}

void PlanWriter::end_group(FusionReport::Group& report) {
  report.first_step = std::exchange(steps_in_groups_, static_cast<int>(plan_.steps.size()));
  report.end_step = steps_in_groups_;
  for (const ir::NodeId node : report.writes)
    report.written_to.push_back(places_[memory_.slot_of[node]]);
}

Plan PlanWriter::finish() {
  begin_group(static_cast<int>(allocations_.size()) - 1);
  for (const passes::SlotCopy& copy : memory_.final_copies) add_copy(copy);
  for (const int block : releases_.back()) plan_.steps.emplace_back(Release{block});
  for (const int slot : memory_.outputs) plan_.outputs.push_back(places_[slot]);
  // All kernels use the same scratch, at the arena's end, and each worker the same part of it,
  // so that it stays in that worker's cache.
  for (const std::size_t step : steps_with_scratch_)
    std::get<KernelLaunch>(plan_.steps[step]).scratch_bytes = scratch_bytes_;
  plan_.arena_bytes = memory_.arena_bytes + scratch_bytes_ * planner_.device.workers;
  return std::move(plan_);
}

void PlanWriter::add_copy(const passes::SlotCopy& copy) {
  if (copy.source == copy.destination) return;
  plan_.steps.emplace_back(Copy{places_[copy.source], places_[copy.destination],
                                memory_.slots[copy.source].lifetime.bytes});
}

void PlanWriter::add_launch(passes::LoweredGroup& group,
                            const schedulers::ScheduledKernel& scheduled, int site) {
  KernelLaunch launch{.tasks = scheduled.tasks,
                      .grain = scheduled.grain,
                      .threads = scheduled.threads,
                      .scratch_bytes = scheduled.scratch_bytes,
                      .site = site};
  launch.scalars = std::move(group.scalars);
  for (const passes::LoweredGroup::Buffer& buffer : group.buffers) {
    if (buffer.node == ir::no_node) {
      launch.buffers.push_back(status_use(buffer.is_report));
      continue;
    }
    const Dim bytes = memory_.slots[memory_.slot_of[buffer.node]].lifetime.bytes;
    launch.buffers.push_back({buffer_of(buffer), buffer.is_read, buffer.is_written, bytes});
  }
  if (!planner_.device.is_gpu() && launch.scratch_bytes != 0) place_scratch(launch);
  const auto host = std::ranges::find_if(
      waiting_, [&](const auto& other) { return other.second.threads == launch.threads; });
  if (host == waiting_.end()) {
    waiting_.emplace_back(schedulers::KernelSource{planner_.device.architecture,
                                                   std::move(group.kernel), scheduled.schedule},
                          std::move(launch));
    return;
  }
  auto& [source, joined] = *host;
  joined.buffers.insert(joined.buffers.end(), launch.buffers.begin(), launch.buffers.end());
  joined.scalars.insert(joined.scalars.end() - std::ssize(source.beside), launch.scalars.begin(),
                        launch.scalars.end());
  joined.scalars.emplace_back(joined.tasks);
  joined.tasks = joined.tasks + launch.tasks;
  joined.grain = min(joined.grain, launch.grain);
  joined.scratch_bytes = max(joined.scratch_bytes, launch.scratch_bytes);
  source.beside.push_back({std::move(group.kernel), scheduled.schedule});
}

void PlanWriter::launch_waiting() {
  for (auto& [source, launch] : std::exchange(waiting_, {})) {
    launch.kernel = planner_.launch_of(std::move(source), {}).kernel;
    plan_.steps.emplace_back(std::move(launch));
  }
}

void PlanWriter::place_scratch(KernelLaunch& launch) {
  launch.scratch_bytes = ir::round_up(launch.scratch_bytes, passes::arena_alignment);
  const std::optional<Dim> room = planner_.sizes.room_for(launch.scratch_bytes);
  if (!room) {
    launch.scratch = planner_.sizes.new_block();
    plan_.steps.emplace_back(
        Allocate{launch.scratch, launch.scratch_bytes * planner_.device.workers});
    releases_[group_ + 1].push_back(launch.scratch.index);
    return;
  }
  launch.scratch = {Buffer::Allocation::arena, 0, memory_.arena_bytes};
  steps_with_scratch_.push_back(plan_.steps.size());
  if (scratch_sizes_.insert(hash_of(*room)).second) scratch_bytes_ = max(scratch_bytes_, *room);
}

void PlanWriter::add_matmul(const passes::LoweredGroup& group,
                            const schedulers::LibraryMatmul& matmul) {
  const auto matrix = [&](const schedulers::LibraryMatmul::Operand& operand) {
    Buffer buffer = buffer_of(group.buffers[operand.buffer]);
    buffer.offset = buffer.offset + operand.offset * size_of(matmul.dtype);
    return Matrix{buffer, operand.row_stride, operand.column_stride, operand.batch_stride};
  };
  const auto if_any = [&](int buffer) {
    return buffer == passes::none ? std::vector<Buffer>()
                                  : std::vector{buffer_of(group.buffers[buffer])};
  };
  plan_.steps.emplace_back(MatmulCall{matmul.dtype, matmul.batches, matmul.rows, matmul.columns,
                                      matmul.depth, matrix(matmul.left), matrix(matmul.right),
                                      buffer_of(group.buffers[matmul.result]), if_any(matmul.bias),
                                      if_any(matmul.addend), matmul.activation});
}

}  // namespace sinter::targets
