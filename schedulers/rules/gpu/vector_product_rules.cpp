#include "schedulers/rules/gpu/vector_product_rules.h"

#include <set>

#include "schedulers/rules/gpu/loop_rules.h"
#include "schedulers/rules/gpu/vector_products.h"

namespace sinter::schedulers::gpu {
namespace {

class VectorProductRules {
 public:
  VectorProductRules(const passes::LoweredGroup& group, const DeviceDescription& device)
      : group_(group),
        kernel_(group.kernel),
        device_(device),
        is_cuda_(device.architecture == Architecture::cuda),
        row_axis_(kernel_.outer_axes - 1),
        last_axis_(kernel_.axes() - 1) {}

  /// False unless the template suits the group.
  bool choose(Choices& choices) {
    constexpr std::size_t most_reductions = 4;
    // Fewer leave most of a GPU idle, whatever the template.
    constexpr int64_t least_rows = 8;
    constexpr int64_t least_weights = 1 << 14;
    const Dim depth = group_.points(kernel_.outer_axes, kernel_.axes());
    if (kernel_.inner_axes == 0 || !depth.is_constant() || depth.value() > 1 << 16 ||
        rows() < least_rows || rows() * depth.value() < least_weights || has_signed_bytes(kernel_))
      return false;
    const std::optional<VectorProducts> found = VectorProducts::of(kernel_);
    if (!found || std::max(found->products.size(), found->statistics.size()) > most_reductions)
      return false;
    found_ = *found;
    for (int axis = kernel_.outer_axes; axis <= last_axis_; ++axis) {
      if (!group_.dim(axis).is_constant()) return false;
      schedule_.inner_extents.push_back(static_cast<int>(group_.dim(axis).value()));
    }
    if (!choose_lanes() || !choose_team(static_cast<int>(depth.value()))) return false;
    choose_rows(choices);
    if (shared_bytes(1) > device_.shared_bytes) schedule_.stages_input = false;
    return shared_bytes(1) <= device_.shared_bytes;
  }

  ScheduledKernel finish(passes::LoweredGroup& group, Choices& choices) {
    const int tile = layout().tile;
    const Dim tiles = ir::ceil_divide(group.dim(row_axis_), tile);
    const Dim matrices = group.points(0, row_axis_);
    const int64_t all_tiles = ir::estimate(matrices * tiles);
    // A thread finishes each row of its block.
    int64_t most_turns = gpu_block_threads / tile;
    while (most_turns > 1 && shared_bytes(most_turns) > std::min(device_.shared_bytes, 32 << 10))
      most_turns /= 2;
    // Few blocks leave room for those of the next kernel. If that takes several waves, the last is
    // full too.
    const int64_t wave = int64_t{device_.workers} * choices.choose("blocks", 2, {1, 3, 4, 8});
    const int64_t waves = std::max<int64_t>(pieces(all_tiles, wave * most_turns), 1);
    const int64_t turns = std::max<int64_t>(pieces(all_tiles, wave * waves), 1);
    schedule_.turns = {group.add_scalar(Dim(turns))};
    schedule_.block.shared_bytes = shared_bytes(turns);
    if (is_cuda_) {
      // About what memory delivers while one kernel ends and the next begins.
      const int64_t early_bytes = int64_t{device_.workers} * (96 << 10);
      const int64_t turn_bytes = std::clamp<int64_t>(pieces(all_tiles, turns), 1, wave) * tile *
                                 layout().depth / layout().pieces * weight_bytes_ *
                                 std::ssize(found_.products);
      const int64_t early_turns = std::min(pieces(early_bytes, turn_bytes), turns);
      schedule_.early_turns = {group.add_scalar(Dim(early_turns))};
      schedule_.releasing_turn = {group.add_scalar(
          Dim(early_turns == turns && waves == 1 ? -1 : std::max<int64_t>(turns - 2, 0)))};
      schedule_.block.least_blocks = choices.choose("least_blocks", 3, {2, 4});
      if (held_ > 32) schedule_.block.least_blocks = 2;
    }
    return launch(schedule_, matrices * ir::ceil_divide(tiles, turns));
  }

 private:
  int64_t rows() const { return ir::estimate(group_.dim(row_axis_)); }
  VectorProductLayout layout() const {
    return {schedule_, kernel_, found_.products.size(), is_cuda_};
  }
  int shared_bytes(int64_t turns) const {
    return 4 * (layout().of_turns + static_cast<int>(turns) * layout().words_of_a_turn());
  }

  /// A thread loads 16 bytes of weights at a time, or as many as are aligned.
  bool choose_lanes() {
    const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel_);
    std::vector<bool> is_inner(varying.size());
    passes::AxisSet axes_of_weights = 0;
    for (std::size_t value = 0; value < varying.size(); ++value) {
      const Instruction& load = kernel_.instructions[value];
      is_inner[value] = (varying[value] & passes::axis_bit(last_axis_)) != 0;
      if (load.kind != Instruction::Kind::load || !is_inner[value] ||
          (varying[value] & passes::axis_bit(row_axis_)) == 0)
        continue;
      if (passes::access_along(load.address, last_axis_, varying) != passes::Access::dense)
        return false;
      weight_bytes_ = std::max(weight_bytes_, static_cast<int>(size_of(load.dtype)));
      if (axes_of_weights == 0) axes_of_weights = varying[value];
    }
    if (weight_bytes_ == 0 || weight_bytes_ > 4) return false;
    for (int axis = kernel_.outer_axes; axis < last_axis_; ++axis) {
      if ((axes_of_weights & passes::axis_bit(axis)) == 0 && group_.dim(axis).value() <= 4)
        schedule_.piece_axis = axis;
    }
    const int64_t parts =
        schedule_.piece_axis == none ? 1 : group_.dim(schedule_.piece_axis).value();
    for (int lanes = 16 / weight_bytes_; lanes >= gpu_lanes; lanes /= 2) {
      schedule_.lanes = lanes;
      run_ = lanes * static_cast<int>(parts);
      if (run_ <= 32 && are_loads_aligned(group_, last_axis_, is_inner, lanes)) return true;
    }
    return false;
  }

  /// The largest team that keeps most of its threads busy.
  bool choose_team(int depth) {
    constexpr int most_held = 64;
    const int runs = depth / run_;
    std::set<passes::ValueId> inputs;
    for (const VectorProducts::Product& product : found_.products) inputs.insert(product.input);
    const auto held_by = [&](int team) {
      return static_cast<int>(pieces(runs, team) * run_ * std::ssize(inputs));
    };
    int& team = schedule_.team = gpu_block_threads;
    while (team > warp_threads && held_by(team / 2) <= most_held / 2 &&
           4 * runs < 3 * pieces(runs, team) * team)
      team /= 2;
    schedule_.steps = static_cast<int>(pieces(runs, team));
    held_ = held_by(team);
    schedule_.stages_input =
        team < gpu_block_threads && inputs.size() == 1 && !found_.statistics.empty();
    return held_ <= most_held && 2 * runs >= warp_threads;
  }

  /// Enough loads are in flight, in few enough registers.
  void choose_rows(Choices& choices) {
    const int loads = choices.choose("loads", run_ > 16 ? 4 : 8, {2, 4, 8, 16});
    int& together = schedule_.rows_together = static_cast<int>(std::bit_floor(
        std::max<std::size_t>(loads / (schedule_.steps * found_.products.size()), 1)));
    const int64_t all_rows = ir::estimate(group_.points(0, kernel_.outer_axes));
    while (together > 1 &&
           (layout().tile > rows() || 2 * all_rows < int64_t{device_.workers} * layout().tile))
      together /= 2;
    schedule_.has_tail = !ir::exact_quotient(group_.dim(row_axis_), layout().tile);
  }

  const passes::LoweredGroup& group_;
  const passes::Kernel& kernel_;
  const DeviceDescription& device_;
  bool is_cuda_;
  int row_axis_;
  int last_axis_;
  VectorProducts found_;
  VectorProduct schedule_;
  int weight_bytes_ = 0;
  int run_ = 0;   ///< The points that a thread takes in a step.
  int held_ = 0;  ///< The inputs in its registers.
};

}  // namespace

bool is_vector_product(const passes::LoweredGroup& group, const DeviceDescription& device) {
  Choices usual;
  return VectorProductRules(group, device).choose(usual);
}

std::optional<passes::Refusal> refuse_shared_reductions(const passes::LoweredGroup& group,
                                                        const DeviceDescription& device) {
  const passes::Kernel& kernel = group.kernel;
  if (passes::count_reductions(kernel) < 2 || group.points(0, kernel.outer_axes) == 1)
    return std::nullopt;
  const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel);
  for (std::size_t value = 0; value < varying.size(); ++value) {
    if (kernel.instructions[value].is_reduction() && varying[value] == 0 &&
        !is_vector_product(group, device))
      return passes::Refusal{"each row would compute again what all of them share"};
  }
  return std::nullopt;
}

std::optional<ScheduledKernel> schedule_vector_product(passes::LoweredGroup& group,
                                                       const DeviceDescription& device,
                                                       Choices& choices) {
  VectorProductRules rules(group, device);
  if (!is_vector_product(group, device) || !rules.choose(choices)) return std::nullopt;
  return rules.finish(group, choices);
}

}  // namespace sinter::schedulers::gpu
