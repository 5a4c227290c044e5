#include "schedulers/rules/cpu/loops.h"

#include "graph/types/dtype.h"
#include "passes/fusion/kernel_analysis.h"
#include "passes/layout/panels.h"
#include "schedulers/rules/cpu/unrolled.h"

namespace sinter::schedulers::cpu {
namespace {

using passes::Access;
using passes::Kernel;
using passes::LoweredGroup;
using passes::ValueId;
using Level = passes::Store::Level;

/// A task of a pointwise kernel is at most this many elements.
constexpr int pointwise_span = 4096;
constexpr int transposing_tile = 128;
/// A row this short is taken as one vector.
constexpr int short_row = 16;
constexpr int far_rows_together = 8;
/// Panels mostly lie whole pages apart, and so meet in the same sets of a cache. Eight at once come
/// from memory a tenth more slowly than four.
constexpr int most_panels_together = 4;
/// Memory is read fastest in long runs, but a strip's accumulators should stay in the first cache.
constexpr int widest_strip = 4096;
/// For each lane: a compensated sum of f64.
constexpr int accumulator_bytes = 24;
/// A value is kept between sweeps if computing it costs this much, and a row of it fits the cache.
constexpr int cost_worth_keeping = 12;
constexpr std::int64_t longest_kept_row = 1 << 17;

/// A kernel whose points cost no more than this waits for memory.
constexpr int cheap_point = 40;

bool finds_position(const Kernel& kernel) {
  return std::ranges::any_of(kernel.instructions, [](const passes::Instruction& step) {
    return step.is_reduction() && ir::gives_position(step.reduction);
  });
}

bool is_one_fold(const Kernel& kernel) {
  const std::vector<passes::Sweep> sweeps = passes::sweeps_of(kernel);
  return sweeps.size() == 1 && !sweeps[0].stores && !finds_position(kernel) &&
         passes::count_accumulators(kernel) == passes::count_reductions(kernel);
}

/// Whether the kernel only folds its terms into results, in any order, with little arithmetic.
bool only_folds(const Kernel& kernel) {
  return is_one_fold(kernel) && cost_of_a_point(kernel) <= cheap_point;
}

/// Whether it folds down the panels of a packed matrix, as a vector times that matrix does.
bool goes_down_panels(const LoweredGroup& group, int vector_axis) {
  const Kernel& kernel = group.kernel;
  const auto is_in_panels = [&](const passes::Instruction& step) {
    return step.is_plain_load() && group.stride_along(step.address, vector_axis) == 1 &&
           group.stride_along(step.address, kernel.outer_axes) == passes::panel_columns;
  };
  return kernel.inner_axes == 1 && vector_axis > 0 && vector_axis == kernel.outer_axes - 1 &&
         group.dim(vector_axis) == passes::panel_columns && is_one_fold(kernel) &&
         std::ranges::any_of(kernel.instructions, is_in_panels);
}

/// Costly values that one sweep computes and a later one needs again.
std::vector<ValueId> values_to_keep(const Kernel& kernel) {
  const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel);
  std::vector<int> cost(kernel.instructions.size());
  for (std::size_t value = 0; value < cost.size(); ++value) {
    if ((varying[value] & passes::inner_axes_of(kernel)) == 0) continue;
    int total = passes::cost_of(kernel.instructions[value]);
    kernel.instructions[value].for_each_source([&](ValueId source) { total += cost[source]; });
    cost[value] = std::min(total, cost_worth_keeping);
  }
  std::vector<ValueId> kept;
  std::vector<bool> was_computed(cost.size());
  for (const passes::Sweep& sweep : passes::sweeps_of(kernel)) {
    const std::vector<bool> computed = passes::values_in(kernel, sweep, [&](ValueId value) {
      const bool keeps = was_computed[value] && cost[value] == cost_worth_keeping;
      if (keeps && std::count(kept.begin(), kept.end(), value) == 0) kept.push_back(value);
      return keeps;
    });
    for (std::size_t value = 0; value < cost.size(); ++value)
      was_computed[value] = was_computed[value] || computed[value];
  }
  return kept;
}

/// True for a running reduction whose lanes each walk along a row of their own. Only a few such
/// rows fit the first cache at once.
bool runs_across_rows(const LoweredGroup& group, int vector_axis) {
  const Kernel& kernel = group.kernel;
  return passes::count_accumulators(kernel) > passes::count_reductions(kernel) &&
         group.stride_along(kernel.stores[0].address, vector_axis) != 1;
}

class LoopScheduler {
 public:
  LoopScheduler(LoweredGroup& group, const Machine& machine, Choices& choices)
      : group_(group),
        kernel_(group.kernel),
        machine_(machine),
        choices_(choices),
        loops_(choose_loop_template(group)),
        axis_(loops_.vector_axis) {}

  ScheduledKernel run() {
    if (auto unrolled = schedule_unrolled(group_, loops_, machine_, choices_)) return *unrolled;
    const Tasks tasks = choose_tasks();
    const int eagerness = choices_.choose("eagerness", 4, {1, 16});
    return {.schedule = tasks.schedule,
            .tasks = tasks.count,
            .grain = grain_for(tasks.points * cost_of_a_point(kernel_) * eagerness / 4),
            .scratch_bytes = tasks.scratch_bytes};
  }

 private:
  using Kind = LoopTemplate::Kind;

  struct Tasks {
    Schedule schedule;
    Dim count;
    Dim points;  ///< That one covers.
    Dim scratch_bytes;
  };

  Tasks choose_tasks() {
    switch (loops_.kind) {
      case Kind::transposing: return transposing();
      case Kind::rows: return rows();
      case Kind::columns: return goes_down_panels(group_, axis_) ? panels() : columns();
      default: return pointwise();
    }
  }

  Dim terms() const { return group_.points(kernel_.outer_axes, kernel_.axes()); }
  Argument argument(const Dim& size) { return {group_.add_scalar(size)}; }
  int lanes_across_columns() const { return group_.dim(axis_) == 1 ? 1 : machine_.lanes; }
  int vectors_for_math() const {
    const Dim extent = group_.dim(axis_);
    const bool fills_them =
        extent % (2 * machine_.lanes) == 0 || ir::estimate(extent) >= 8 * machine_.lanes;
    return has_long_chains(kernel_) && fills_them ? 2 : 1;
  }

  Tasks in_strips(auto schedule, const Dim& length) {
    const Dim extent = group_.dim(axis_);
    schedule.strip_length = argument(length);
    return {.schedule = std::move(schedule),
            .count = outer_points_without(group_, axis_) * ir::ceil_divide(extent, length),
            .points = min(length, extent) * terms()};
  }

  /// Starting a row costs more than loading and storing a few lanes one by one, so rows of pairs or
  /// colours are gone through along the axis before them.
  void leave_tiny_rows() {
    constexpr int tiny = 4;
    if (axis_ > 0 && ir::known_at_most(group_.dim(axis_), tiny) &&
        ir::estimate(group_.dim(axis_ - 1)) >= tiny * tiny)
      --axis_;
  }

  Tasks pointwise() {
    leave_tiny_rows();
    Pointwise schedule{
        .vector_axis = axis_,
        .lanes = machine_.lanes * choices_.choose("vectors", vectors_for_math(), {1, 2})};
    allow_streaming(schedule, Level::outer);
    return in_strips(schedule, choices_.choose("span", pointwise_span, {1024, 16384}));
  }

  Tasks columns() {
    Columns schedule{.vector_axis = axis_, .lanes = lanes_across_columns()};
    const Dim extent = group_.dim(axis_);
    // Equal strips, and enough of them for every worker.
    const int widest =
        runs_across_rows(group_, axis_) ? 16 : choices_.choose("span", widest_strip, {256, 1024});
    Dim count = ir::ceil_divide(extent, widest);
    const Dim lines = outer_points_without(group_, axis_);
    if (ir::estimate(lines) < 4 * machine_.workers && lines % machine_.workers != 0)
      count = ir::round_up(count, machine_.workers);
    if (passes::count_reductions(kernel_) > 0 && cost_of_a_point(kernel_) <= cheap_point &&
        ir::estimate(terms() * extent) >= 1 << 14) {
      schedule.steps_together = choices_.choose("steps_together", 8, {1, 2, 4});
      schedule.steps_apart = only_folds(kernel_) && choices_.choose("apart", true, {0});
    }
    Tasks tasks = in_strips(schedule, even_span(extent, count, 16));
    tasks.scratch_bytes = passes::count_accumulators(kernel_) * widest_strip * accumulator_bytes;
    return tasks;
  }

  Tasks panels() {
    Panels schedule{.vector_axis = axis_, .lanes = passes::panel_columns, .panel_axis = axis_ - 1};
    const Dim count = group_.dim(schedule.panel_axis);
    // As many as have their sums in registers, in tasks that the workers can share equally.
    const int most = std::min(most_panels_together,
                              machine_.registers * 3 / 4 * machine_.lanes / passes::panel_columns);
    const Dim guess = std::max<std::int64_t>(ir::estimate(count), 1);
    const Dim usual =
        ir::ceil_divide(guess, ir::round_up(ir::ceil_divide(guess, most), machine_.workers));
    const int together =
        choices_.choose("steps_together", static_cast<int>(usual.value()), {1, 2, 4, 8});
    schedule.panels_together = together;
    return {.schedule = schedule,
            .count = group_.points(0, schedule.panel_axis) * ir::ceil_divide(count, together),
            .points = terms() * together * schedule.lanes,
            .scratch_bytes = passes::count_reductions(kernel_) * together * schedule.lanes * 8};
  }

  Tasks transposing() {
    const bool is_large = !ir::known_at_most(group_.points(0, kernel_.axes()), 1 << 21);
    // Memory is read faster in longer runs, as long as the tiles fit the second cache.
    const bool is_wide = is_large && loops_.staged.size() == 1;
    const int side = choices_.choose("tile", is_wide ? 2 * transposing_tile : transposing_tile,
                                     {32, 64, 128, 256});
    Transposing schedule{.vector_axis = axis_,
                         .lanes = machine_.lanes,
                         .staged = loops_.staged,
                         .staged_axis = loops_.staged_axis,
                         .tile_side = side,
                         .square_side = machine_.lanes};
    // A tile's runs end before the processor learns to follow them. What is cached only loses.
    schedule.prefetches = choices_.choose("prefetches", is_large, {0, 1});
    allow_streaming(schedule, Level::outer);
    const Dim width = group_.dim(axis_);
    const Dim height = group_.dim(schedule.staged_axis);
    return {.schedule = schedule,
            .count = outer_points_without(group_, axis_, schedule.staged_axis) *
                     ir::ceil_divide(width, side) * ir::ceil_divide(height, side),
            .points = min(width, side) * min(height, side),
            .scratch_bytes = Dim(schedule.staged.size()) * side * padded_row(side) * 8};
  }

  Tasks rows() {
    const Dim length = group_.dim(axis_);
    const bool is_one_axis = kernel_.inner_axes == 1;
    if (is_one_axis && ir::known_at_most(length, short_row)) {
      return {.schedule = ShortRows{axis_, short_row},
              .count = group_.points(0, kernel_.outer_axes),
              .points = terms() + short_row};
    }
    if (has_rows_to_share() && choices_.choose("apart", true, {0})) return far_rows();
    // Two vectors at a time hide the latency of accumulating, but slow the masks of the arg forms.
    const int vectors = choices_.choose("vectors", finds_position(kernel_) ? 1 : 2, {1, 2, 4});
    Rows schedule{.vector_axis = axis_, .lanes = machine_.lanes * vectors};
    if (is_one_axis && ir::estimate(length) <= longest_kept_row &&
        choices_.choose("keeps", true, {0}))
      schedule.kept = values_to_keep(kernel_);
    // A costly sweep has time to prefetch the results' lines instead.
    if (passes::sweeps_of(kernel_).back().reductions.empty() && schedule.kept.empty())
      allow_streaming(schedule, Level::inner);
    schedule.is_one_run =
        is_one_axis && ir::known_at_most(length, steps_between_flushes * schedule.lanes);

    const int row_axis = kernel_.outer_axes - 1;
    const int points_together = choices_.choose("points", 1024, {1, 256, 4096});
    const Dim task_rows = min(max(points_together / max(terms(), 1), 1), Rows::most_task_rows);
    schedule.task_rows = argument(task_rows);
    // This bounds `task_rows` padded rows, and is simpler.
    const Dim room = length + points_together + 2 * Rows::most_task_rows * schedule.lanes;
    return {.schedule = schedule,
            .count = outer_points_without(group_, row_axis) *
                     ir::ceil_divide(group_.dim(row_axis), task_rows),
            .points = (terms() + schedule.lanes) * min(task_rows, group_.dim(row_axis)),
            .scratch_bytes = room * schedule.kept.size() * 8};
  }

  bool has_rows_to_share() const {
    return only_folds(kernel_) &&
           ir::estimate(group_.dim(kernel_.outer_axes - 1)) >= far_rows_together &&
           ir::estimate(group_.points(0, kernel_.outer_axes)) >=
               far_rows_together * machine_.workers &&
           ir::estimate(group_.points(0, kernel_.axes())) >= 1 << 17;
  }

  Tasks far_rows() {
    constexpr int most_rows = 4096;
    const int row_axis = kernel_.outer_axes - 1;
    const Dim count = group_.dim(row_axis);
    const Dim others = outer_points_without(group_, row_axis);
    const int least_tasks = 4 * machine_.workers;
    const Dim task_rows = min(
        even_span(count, ir::estimate(others) < least_tasks ? least_tasks : 1, far_rows_together),
        most_rows);
    return {.schedule = FarRows{.vector_axis = axis_,
                                .lanes = machine_.lanes,
                                .task_rows = argument(task_rows),
                                .rows_together = std::min(far_rows_together, machine_.lanes)},
            .count = others * ir::ceil_divide(count, task_rows),
            .points = terms() * task_rows,
            .scratch_bytes = passes::count_reductions(kernel_) * (most_rows + machine_.lanes) * 8};
  }

  /// Results that will have left the caches before they are read need not pass through them, which
  /// saves reading each line before it is written. They must all lie alike, and not be updates.
  void allow_streaming(auto& schedule, Level level) {
    const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel_);
    const passes::Store* first = nullptr;
    std::int64_t point_bytes = 0;
    for (const passes::Store& store : kernel_.stores) {
      if (store.level != level) continue;
      if (first == nullptr) first = &store;
      if (store.address != first->address || store.guard != passes::none ||
          kernel_.buffers[store.buffer] != kernel_.buffers[first->buffer] ||
          group_.buffers[store.buffer].is_read ||
          passes::access_along(store.address, axis_, varying) != Access::dense)
        return;
      point_bytes += static_cast<std::int64_t>(size_of(kernel_.buffers[store.buffer]));
    }
    if (first == nullptr || machine_.cache_bytes == 0) return;
    const Dim halves = group_.points(0, kernel_.axes()) * point_bytes / (machine_.cache_bytes / 2);
    const int line = 64 / static_cast<int>(size_of(kernel_.buffers[first->buffer]));
    if (ir::known_at_most(halves, 0) || line > 4 * machine_.lanes ||
        !choices_.choose("streams", true, {0}))
      return;
    schedule.lanes = std::max(schedule.lanes, line);
    schedule.streams = argument(halves);
  }

  LoweredGroup& group_;
  const Kernel& kernel_;
  const Machine& machine_;
  Choices& choices_;
  LoopTemplate loops_;
  int axis_;  ///< Of the vectors.
};

}  // namespace

ScheduledKernel schedule_loops(LoweredGroup& group, const Machine& machine, Choices& choices) {
  return LoopScheduler(group, machine, choices).run();
}

}  // namespace sinter::schedulers::cpu
