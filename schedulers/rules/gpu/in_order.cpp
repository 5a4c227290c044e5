#include "schedulers/rules/in_order.h"

#include <bit>

#include "graph/types/dtype.h"
#include "passes/order/scatters.h"
#include "schedulers/rules/gpu/loop_rules.h"

namespace sinter::schedulers::gpu {
namespace {

class InOrderRules : LoopRules {
 public:
  explicit InOrderRules(const LoopRules& rules) : LoopRules(rules) {}

  std::optional<ScheduledKernel> run() && {
    constexpr int least_scanned = 16;
    if (kernel_.steps != none) return stepwise();
    if (const std::optional<Dim> parts = parts_of_scan(group_, least_scanned)) return scan(*parts);
    const Instruction* combination = scatters_in_order(kernel_) ? combination_of(kernel_) : nullptr;
    if (combination != nullptr && passes::is_atomic_update(combination->op, combination->dtype))
      return scatter(combination->dtype);
    return std::nullopt;
  }

 private:
  Argument argument(const Dim& size) { return {group_.add_scalar(size)}; }

  ScheduledKernel stepwise() {
    const int axis = kernel_.outer_axes - 1;
    Stepwise schedule{.vectors = share_their_steps(kernel_) ? choose_vectors(axis) : Vectors{axis}};
    const Dim vectors = outer_points_without(group_, axis) *
                        ir::ceil_divide(group_.dim(axis), schedule.vectors.lanes);
    // Few threads need many loads in flight, and very many mostly have a step or none.
    if (count_reductions(kernel_) > 0 && is_unrollable()) {
      const int64_t count = ir::estimate(vectors);
      schedule.steps_together = count < full_ / 2 ? 8 : count < 8 * full_ ? 4 : 2;
    }
    return launch(schedule, ir::ceil_divide(vectors, schedule.block.threads));
  }

  ScheduledKernel scan(const Dim& parts) {
    const Instruction& running = kernel_[find_running(kernel_)];
    const Dim length = group_.dim(has_parts(running) ? running.argument : kernel_.outer_axes);
    const auto bytes_for = [&](int lanes) {
      const int terms = lanes * gpu_block_threads;
      return (terms + terms / shared_banks + 2 * gpu_block_threads) *
             (size_of(running.dtype) == 8 ? 8 : 4);
    };
    // The threads of a team should at least cover whole sectors between them.
    Scan schedule{.lanes = has_signed_bytes(kernel_) ? 1
                                                     : static_cast<int>(power_of_two_from(
                                                           longest(length) / sector_threads, 8))};
    while (bytes_for(schedule.lanes) > device_.shared_bytes) schedule.lanes /= 2;
    const Dim team = threads_for(length, schedule.lanes, gpu_block_threads);
    schedule.team = argument(team);
    schedule.parts = argument(parts);
    schedule.block.shared_bytes = bytes_for(schedule.lanes);
    return launch(schedule, ir::ceil_divide(group_.points(0, kernel_.outer_axes) * parts * team,
                                            gpu_block_threads));
  }

  /// Of the result.
  Dim elements() const {
    const passes::Address& address = kernel_.stores[0].address;
    const auto term = std::ranges::find_if(
        address.terms, [](const passes::Address::Term& each) { return each.value != none; });
    const bool is_known =
        term != address.terms.end() && kernel_[term->value].kind == Instruction::Kind::checked;
    return is_known
               ? group_.points(0, kernel_.outer_axes) * group_.dim(kernel_[term->value].argument)
               : Dim(INT32_MAX);
  }

  ScheduledKernel scatter(DType dtype) {
    const int axis = kernel_.axes() - 1;
    const auto bytes = static_cast<int>(size_of(dtype));
    const Dim lines = group_.points(0, axis);
    const Dim points = lines * group_.dim(axis);
    Scatter schedule{.lanes = has_signed_bytes(kernel_) ? 1 : gpu_lanes,
                     .is_along_steps = group_.stride_along(kernel_.stores[0].address,
                                                           kernel_.outer_axes - 1) != 1};
    // A block must have several updates for each element that it clears and hands on.
    const int most = std::bit_floor<unsigned>(device_.shared_bytes / bytes);
    const Dim size = min(elements(), most + 1);
    const Dim collects = (1 - exceeds(size, most)) * exceeds(points, 16 * size + 4096);
    const Dim blocks = collects * min(points / (2 * size + 2048), 4 * device_.workers) +
                       (1 - collects) * (4 * full_ / gpu_block_threads);
    if (collects != 0) {
      schedule.collected = argument(collects * size);
      schedule.block.shared_bytes = bytes * static_cast<int>(power_of_two_from(
                                                std::max<int64_t>(size.upper_bound(), 4), most));
    }
    const Dim sharing = max(min(blocks * gpu_block_threads / max(lines, 1),
                                ir::ceil_divide(group_.dim(axis), schedule.lanes)),
                            1);
    schedule.sharing = argument(sharing);
    return launch(schedule, ir::ceil_divide(lines * sharing, gpu_block_threads));
  }
};

}  // namespace

std::optional<ScheduledKernel> schedule_in_order(const LoopRules& rules) {
  return InOrderRules(rules).run();
}

}  // namespace sinter::schedulers::gpu
