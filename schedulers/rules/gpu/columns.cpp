#include "graph/types/dtype.h"
#include "schedulers/rules/gpu/loop_rules.h"

namespace sinter::schedulers::gpu {
namespace {

/// For the templates in which a thread owns a vector along an outer axis.
class ColumnRules : LoopRules {
 public:
  ColumnRules(const LoopRules& rules, int axis)
      : LoopRules(rules),
        vectors_(choose_vectors(axis)),
        outer_vectors_(outer_points_without(group_, axis) *
                       ir::ceil_divide(group_.dim(axis), vectors_.lanes)) {}

  ScheduledKernel run() && {
    if (count_reductions(kernel_) > 0) return reduction();
    const Block block{.threads = choose_threads(gpu_block_threads)};
    const Dim blocks = ir::ceil_divide(outer_vectors_, block.threads);
    if (kernel_.inner_axes == 0) return launch(Pointwise{vectors_, block}, blocks);
    return launch(Columns{.vectors = vectors_, .shared_axis = kernel_.axes() - 1, .block = block},
                  blocks);
  }

 private:
  int bytes_to_join() const {
    int bytes = 4;
    for (const Instruction& step : kernel_.instructions) {
      if (step.kind != Instruction::Kind::reduce) continue;
      bytes = std::max(bytes, ir::gives_position(step.reduction)
                                  ? accumulator_bytes
                                  : static_cast<int>(size_of(step.dtype)));
    }
    return bytes * vectors_.lanes;
  }

  int longest_inner_axis() const {
    int best = kernel_.axes() - 1;
    for (int axis = kernel_.outer_axes; axis < kernel_.axes(); ++axis) {
      if (longest(group_.dim(axis)) > longest(group_.dim(best))) best = axis;
    }
    return best;
  }

  /// Each doubling of the layers goes to the axis that has the most steps left. Gives the steps
  /// that a thread then takes on the axes that are not the shared one.
  int64_t divide_other_axes(Columns& schedule, int64_t sharing) const {
    std::vector<int> layers(kernel_.inner_axes, 1);
    const int shared = schedule.shared_axis - kernel_.outer_axes;
    const auto steps = [&](int inner) {
      return pieces(group_.dim(kernel_.outer_axes + inner).value(), layers[inner]);
    };
    for (; sharing > 1; sharing /= 2) {
      int best = shared;
      for (int inner = 0; inner < kernel_.inner_axes && steps(shared) < 2 * usual_steps; ++inner) {
        if (steps(inner) > steps(best)) best = inner;
      }
      layers[best] *= 2;
    }
    layers[shared] = 1;
    int64_t others = 1;
    for (int inner = 0; inner < kernel_.inner_axes; ++inner)
      others *= inner == shared ? 1 : steps(inner);
    if (std::ranges::max(layers) > 1) schedule.other_layers = layers;
    return std::max<int64_t>(others, 1);
  }

  ScheduledKernel reduction() {
    Columns schedule{.vectors = vectors_, .shared_axis = longest_inner_axis()};
    int& threads = schedule.block.threads;
    const int64_t count = std::max<int64_t>(ir::estimate(outer_vectors_), 1);
    const Dim terms = group_.points(kernel_.outer_axes, kernel_.axes());
    const bool shares_all = terms.is_constant() && outer_vectors_.is_constant();
    int64_t length = shares_all ? terms.value() : longest(group_.dim(schedule.shared_axis));
    // A layer reads whole cache lines, or only sectors if there would be too few blocks.
    const int64_t least_width = count >= 4 * int64_t{device_.workers} ? 8 : 2;
    const int64_t wanted = std::min(pieces(full_, count), length / usual_steps);
    if (is_cuda_ && bytes_to_join() * 1024 <= device_.shared_bytes) {
      threads = choose_threads(static_cast<int>(std::max<int64_t>(
          power_of_two_from(count < 2 * int64_t{device_.workers} ? wanted * least_width : 1, 1024),
          gpu_block_threads)));
    }
    const int64_t most = threads / least_width;
    int64_t usual = power_of_two_from(wanted, most);
    // Little more than a sum: its threads have registers for twice the loads.
    const bool is_long = length / usual >= 32 && kernel_.instructions.size() <= 8;
    const bool is_guarded = std::ranges::any_of(
        kernel_.instructions, [](const Instruction& step) { return step.guard != none; });
    const bool needs_half_the_threads = !is_guarded && is_cuda_ && is_long && vectors_.is_packed &&
                                        usual > 1 && count * usual >= full_ * 7 / 8;
    if (needs_half_the_threads) usual /= 2;
    const int64_t chosen =
        choices_.choose("sharing", usual,
                        {std::max<int64_t>(usual / 4, 1), std::max<int64_t>(usual / 2, 1),
                         std::min(2 * usual, 2 * most)});
    if (shares_all) length /= divide_other_axes(schedule, chosen);
    // A call with more columns than was guessed fills the GPU with fewer layers.
    const Dim sharing =
        outer_vectors_.is_constant() ? Dim(chosen) : threads_for(full_, outer_vectors_, chosen);
    // A kernel with much arithmetic has no registers to spare, and hides its loads behind that.
    const bool is_light = kernel_.instructions.size() <= 32;
    const bool has_steps = length / chosen >= usual_steps;
    schedule.steps_together = choose_steps_together(
        needs_half_the_threads || (is_long && vectors_.lanes > gpu_lanes) ? 2 * usual_steps
        : is_light && has_steps                                           ? usual_steps
                                                                          : 1);
    if (is_cuda_ && !vectors_.is_packed && vectors_.lanes > 1 && has_steps && is_light)
      speed_up_unpacked(schedule);
    schedule.sharing = {group_.add_scalar(sharing)};
    schedule.block.shared_bytes = threads * bytes_to_join();
    return launch(schedule, sharing.is_constant()
                                ? ir::ceil_divide(outer_vectors_, threads / sharing)
                                : ir::ceil_divide(outer_vectors_ * sharing, threads));
  }

  void speed_up_unpacked(Columns& schedule) {
    const Dim is_aligned = 1 - misalignment(group_, vectors_.axis, vectors_.lanes);
    if (!is_aligned.is_constant()) schedule.is_aligned = {group_.add_scalar(is_aligned)};
    constexpr int for_each_reduction = 64;
    if (bytes_to_join() <= 4 * vectors_.lanes)
      limit_registers(schedule.block, for_each_reduction * count_reductions(kernel_));
  }

  Vectors vectors_;
  Dim outer_vectors_;
};

}  // namespace

ScheduledKernel schedule_columns(const LoopRules& rules, int vector_axis) {
  return ColumnRules(rules, vector_axis).run();
}

}  // namespace sinter::schedulers::gpu
