#pragma once

#include <unordered_set>
#include <vector>

#include "passes/memory/memory_plan.h"
#include "targets/plan/planner.h"

namespace sinter::targets {

/// Turns fused groups and their memory into steps. Begin, add and end each group in order.
class PlanWriter {
 public:
  /// `first_steps` come before all else. The planner knows the sizes that the plan starts with.
  PlanWriter(Planner& planner, const passes::MemoryPlan& memory, std::vector<Step> first_steps,
             int groups);

  /// Waits, releases and allocates as group `number` needs.
  void begin_group(int number);
  void add_procedure(const passes::FusedGroup& group, Procedure procedure, int workspace,
                     FusionReport::Group& report);
  void add_group(const ir::Graph& graph, passes::FusedGroup& group, FusionReport::Group& report);
  /// Notes what was added since the last group as belonging to `report`.
  void end_group(FusionReport::Group& report);
  Plan finish();

 private:
  Buffer buffer_of(const passes::LoweredGroup::Buffer& buffer) const {
    return places_[memory_.slot_of[buffer.node]];
  }
  void add_copy(const passes::SlotCopy& copy);
  void add_launch(passes::LoweredGroup& group, const schedulers::ScheduledKernel& scheduled,
                  int site);
  /// Makes steps of the launches that wait, as few as their blocks allow.
  void launch_waiting();
  void place_scratch(KernelLaunch& launch);
  void add_matmul(const passes::LoweredGroup& group, const schedulers::LibraryMatmul& matmul);

  Planner& planner_;
  const passes::MemoryPlan& memory_;
  Plan plan_;
  std::vector<Buffer> places_;  ///< Of each slot.
  /// For each group, and for the end: the slots to allocate before it, and the blocks to release.
  std::vector<std::vector<int>> allocations_;
  std::vector<std::vector<int>> releases_;
  std::unordered_set<Hash> scratch_sizes_;
  Dim scratch_bytes_;
  std::vector<std::size_t> steps_with_scratch_;
  /// For each collective that is under way, the group that it must end before.
  std::vector<int> ends_;
  /// The launches of groups that are beside a later one. Their kernels have no numbers yet.
  std::vector<std::pair<schedulers::KernelSource, KernelLaunch>> waiting_;
  int group_ = 0;
  int steps_in_groups_ = 0;
};

}  // namespace sinter::targets
