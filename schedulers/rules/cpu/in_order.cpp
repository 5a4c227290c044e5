#include "schedulers/rules/cpu/in_order.h"

#include "schedulers/rules/in_order.h"
#include "schedulers/rules/loop_template.h"

namespace sinter::schedulers::cpu {
namespace {

ScheduledKernel stepwise(passes::LoweredGroup& group, int lanes, const Dim& steps) {
  constexpr int points_of_a_task = 4096;
  const int axis = group.kernel.outer_axes - 1;
  const Dim length = max(points_of_a_task / lanes / max(steps, 1), 1) * lanes;
  return {.schedule = Stepwise{axis, lanes, {group.add_scalar(length)}},
          .tasks = outer_points_without(group, axis) * ir::ceil_divide(group.dim(axis), length),
          .grain = grain_for(min(length, group.dim(axis)) * steps * cost_of_a_point(group.kernel))};
}

}  // namespace

std::optional<ScheduledKernel> schedule_in_order(passes::LoweredGroup& group,
                                                 const Machine& machine) {
  constexpr int least_scanned = 4;
  const passes::Kernel& kernel = group.kernel;
  const Dim terms = group.points(kernel.outer_axes, kernel.axes());
  if (kernel.steps != passes::none)
    return stepwise(group, share_their_steps(kernel) ? machine.lanes : 1, 1);
  if (scatters_in_order(kernel) &&
      passes::access_along(kernel.stores[0].address, choose_loop_template(group).vector_axis,
                           passes::varying_axes(kernel)) != passes::Access::dense)
    return stepwise(group, 1, terms);

  const std::optional<Dim> parts = parts_of_scan(group, least_scanned);
  if (!parts) return std::nullopt;
  const passes::Instruction& running = kernel[find_running(kernel)];
  // The product of a few floats may overflow where no running product does.
  const bool keeps_order =
      running.reduction == ir::Reduction::product && is_floating(running.dtype);
  const int lanes = size_of(running.dtype) == 8 ? machine.lanes / 2 : machine.lanes;
  const Scan scan{keeps_order ? 1 : lanes, {group.add_scalar(*parts)}};
  return ScheduledKernel{
      .schedule = scan,
      .tasks = group.points(0, kernel.outer_axes) * *parts,
      .grain = grain_for((terms / max(*parts, 1) + scan.lanes) * cost_of_a_point(kernel))};
}

}  // namespace sinter::schedulers::cpu
