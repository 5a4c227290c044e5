#include "schedulers/rules/gpu/loop_rules.h"
#include "schedulers/rules/unrolling.h"

namespace sinter::schedulers::gpu {
namespace {

using passes::axis_bit;

/// A row or a tile with a side this short leaves most of its threads idle.
constexpr int short_side = 8;

class UnrolledRules : LoopRules {
 public:
  explicit UnrolledRules(const LoopRules& rules)
      : LoopRules(rules),
        varying_(passes::varying_axes(kernel_)),
        inner_(passes::inner_axes_of(kernel_)),
        last_(kernel_.outer_axes - 1) {}

  bool suits(const LoopTemplate& usual) const {
    // Lavapipe's compiler is slow, and other drivers of Vulkan are little faster.
    const int64_t most_cost = is_cuda_ ? 2000 : 600;
    if (!can_unroll(group_) || ir::known_at_most(group_.points(0, kernel_.outer_axes), 1 << 13) ||
        cost_along(last_).whole > most_cost)
      return false;
    const auto is_short = [&](int axis) {
      return small_size(group_.dim(axis), short_side).has_value();
    };
    switch (usual.kind) {
      case LoopTemplate::Kind::columns: return inner_ != 0;
      case LoopTemplate::Kind::rows: return kernel_.inner_axes > 1 && is_short(usual.vector_axis);
      case LoopTemplate::Kind::transposing:
        return is_short(usual.vector_axis) || is_short(usual.staged_axis);
      default:
        return !can_pack() && (scatters_along_rows() || group_.dim(last_).upper_bound() < 32);
    }
  }

  ScheduledKernel run() && {
    Unrolled schedule{.vectors = choose_vectors(last_)};
    // All the terms of eight lanes would not fit in registers.
    if (cost_along(last_).whole > 150)
      schedule.vectors.lanes = std::min(schedule.vectors.lanes, gpu_lanes);
    if (!can_pack()) {
      for (int axis = last_; axis >= 0; --axis) {
        if (axis == last_ || cost_along(axis).each < cost_along(schedule.vectors.axis).each)
          schedule.vectors = {axis, lanes_along(axis), false};
      }
    }
    const auto [axis, lanes, is_packed] = schedule.vectors;
    schedule.is_exact = is_packed || ir::exact_quotient(group_.dim(axis), lanes).has_value();
    passes::AxisSet fixed = inner_;
    for (int outer = 1; outer <= last_; ++outer) {
      if (small_size(group_.dim(outer), 2 * short_side)) fixed |= axis_bit(outer);
    }
    schedule.constants = constants_for(group_, fixed, !is_packed || divides());
    schedule.block.threads = choose_threads(gpu_block_threads);
    limit_registers(schedule.block, 128);
    const Dim threads =
        outer_points_without(group_, axis) * ir::ceil_divide(group_.dim(axis), lanes);
    return launch(schedule, ir::ceil_divide(threads, schedule.block.threads));
  }

 private:
  struct Cost {
    int64_t whole = 0;  ///< Of the code for one lane.
    double each = 0;    ///< For one result.
  };

  bool divides() const {
    return std::ranges::count(kernel_.instructions, Instruction::Kind::quotient,
                              &Instruction::kind) > 0;
  }

  bool scatters_along_rows() const {
    return std::ranges::any_of(kernel_.instructions, [&](const Instruction& step) {
      return step.address.is_computed() &&
             passes::access_along(step.address, last_, varying_) == passes::Access::scattered;
    });
  }

  bool can_pack() const {
    return is_aligned(last_, gpu_lanes) &&
           std::ranges::none_of(kernel_.instructions, [&](const Instruction& step) {
             return step.kind == Instruction::Kind::load &&
                    passes::access_along(step.address, last_, varying_) ==
                        passes::Access::scattered;
           });
  }

  int lanes_along(int axis) const {
    if (has_signed_bytes(kernel_)) return 1;
    return static_cast<int>(power_of_two_from(ir::estimate(group_.dim(axis)), gpu_lanes));
  }

  /// Neighbouring threads have neighbouring results wherever a thread's lanes lie. So the lanes go
  /// where they share the most: indices, tests, weights, or sectors of memory.
  Cost cost_along(int axis) const {
    constexpr int finding_an_axis = 16;
    constexpr int load = 4;
    const int lanes = lanes_along(axis);
    Cost cost{.each = static_cast<double>(finding_an_axis * last_)};
    for (passes::ValueId value = 0; value < std::ssize(varying_); ++value) {
      const Instruction& step = kernel_[value];
      int own = unrolled_cost(group_, step);
      if (step.kind == Instruction::Kind::load) {
        const bool wastes_sectors =
            passes::access_along(step.address, last_, varying_) == passes::Access::scattered &&
            passes::access_along(step.address, axis, varying_) != passes::Access::dense;
        own = wastes_sectors ? 3 * load : load;
      }
      const int64_t times =
          points_on(group_, step.is_reduction() ? inner_ : varying_[value] & inner_);
      cost.whole += unrolled_cost(group_, step) * times;
      cost.each +=
          static_cast<double>(own * times * ((varying_[value] & axis_bit(axis)) != 0 ? lanes : 1));
    }
    const int64_t extent = std::max<int64_t>(ir::estimate(group_.dim(axis)), 1);
    cost.each *= static_cast<double>(pieces(extent, lanes)) / static_cast<double>(extent);
    // Few threads of a warp would write side by side.
    if (axis == last_ && extent < warp_threads) cost.each *= 2;
    return cost;
  }

  std::vector<passes::AxisSet> varying_;
  passes::AxisSet inner_;
  int last_;
};

}  // namespace

std::optional<ScheduledKernel> schedule_unrolled(const LoopRules& rules,
                                                 const LoopTemplate& usual) {
  UnrolledRules unrolled(rules);
  if (!unrolled.suits(usual)) return std::nullopt;
  return std::move(unrolled).run();
}

}  // namespace sinter::schedulers::gpu
