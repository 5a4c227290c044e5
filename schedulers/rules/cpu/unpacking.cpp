#include "schedulers/rules/cpu/unpacking.h"

#include <set>

#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/cpu/code_layout.h"

namespace sinter::schedulers::cpu {
namespace {

using passes::LoweredGroup;

/// Each call lays the input out again, so tasks are large. But their scales should stay in the
/// caches, and the workers finish together.
constexpr std::int64_t most_task_weights = 256 << 10;
constexpr int least_tasks_of_a_worker = 4;
/// Products of bytes take this many runs at a time.
constexpr int step_runs = 8;
/// A task's rows are whole vectors and whole tiles.
constexpr int row_multiple = 16;

}  // namespace

std::optional<ScheduledKernel> schedule_unpacking(LoweredGroup& group, const Machine& machine,
                                                  Choices& choices) {
  const passes::Kernel& kernel = group.kernel;
  const std::vector<UnpackedProduct> products = unpacked_products_of(kernel);
  if (products.empty() || passes::sweeps_of(kernel).size() != 1) return std::nullopt;
  const int row_axis = kernel.outer_axes - 1;
  const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel);
  std::vector<int> shifts;
  std::set<int> sharings;
  for (const UnpackedProduct& product : products) {
    const std::optional<int> shift = find_scale_shift(group, product, row_axis);
    if (!shift || (varying[product.input] & passes::axis_bit(row_axis)) != 0) return std::nullopt;
    shifts.push_back(*shift);
    if (product.bits() == 4 && product.scales.exists() && *shift >= 0)
      sharings.insert(
          static_cast<int>(std::min<std::int64_t>(std::int64_t{1} << *shift, step_runs)));
  }

  const std::int64_t depth = group.points(kernel.outer_axes, kernel.axes()).value();
  Unpacking schedule{.vector_axis = row_axis, .lanes = machine.lanes};
  const bool multiplies_bytes = machine.architecture == Architecture::x86_64_avx2 ||
                                machine.architecture == Architecture::x86_64_avx512;
  if (multiplies_bytes && depth % (step_runs * unpacking_run) == 0 && sharings.size() == 1)
    schedule.runs_of_a_scale = *sharings.begin();
  schedule.rows_together = choices.choose("rows", 4, {1, 2});
  schedule.bytes_ahead = choices.choose("bytes_ahead", 4096, {1024, 2048, 8192});
  const std::int64_t guess = ir::estimate(group.dim(row_axis));
  const int least_tasks =
      ir::estimate(group.points(0, row_axis)) == 1
          ? machine.workers * choices.choose("tasks", least_tasks_of_a_worker, {1, 2, 8})
          : 1;
  const Dim span =
      even_span(guess, ir::round_up(ir::ceil_divide(guess * depth, most_task_weights), least_tasks),
                row_multiple);
  schedule.task_rows = {group.add_scalar(span)};
  schedule.low_half = {group.add_scalar(Dim(15))};
  for (const int shift : shifts) {
    schedule.scale_shifts.push_back({group.add_scalar(Dim(std::max(shift, 0)))});
    schedule.scales_in_a_run.push_back(shift < 0 ? 2 : 1);
  }
  const Dim count = std::ssize(products);
  return ScheduledKernel{
      .schedule = schedule,
      .tasks = group.points(0, row_axis) * ir::ceil_divide(group.dim(row_axis), span),
      .grain = grain_for(span * depth * count * 3),
      .scratch_bytes = UnpackingScratch<Dim>(depth, span).end * count * 4};
}

}  // namespace sinter::schedulers::cpu
