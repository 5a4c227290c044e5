#include "schedulers/rules/gpu/half_products.h"

#include "graph/types/dtype.h"
#include "schedulers/rules/gpu/loop_rules.h"
#include "schedulers/rules/gpu/products.h"

namespace sinter::schedulers::gpu {
namespace {

class HalfProductRules {
 public:
  HalfProductRules(const passes::LoweredGroup& group, const DeviceDescription& device)
      : group_(group),
        kernel_(group.kernel),
        device_(device),
        dot_(kernel_[passes::find_dot(kernel_)]),
        varying_(passes::varying_axes(kernel_)),
        column_axis_(kernel_.outer_axes - 1),
        depth_axis_(kernel_.axes() - 1),
        first_row_axis_(column_axis_ - group.row_loops),
        rows_(group.points(first_row_axis_, column_axis_)),
        columns_(group.dim(column_axis_)),
        depth_(group.points(kernel_.outer_axes, kernel_.axes())) {}

  bool suits() const {
    // Positions are found in 32 bits.
    constexpr int64_t longest_side = 1 << 30;
    const bool is_plain = group_.row_loops == 1 && kernel_.inner_axes == 1;
    const DType dtype = dtype_of(0);
    return device_.architecture == Architecture::cuda && device_.capability >= 80 &&
           group_.column_loops == 1 && ir::is_half(dtype) && !has_signed_bytes(kernel_) &&
           (dtype_of(1) == dtype || (dot_.dtype == f32 && unpacks_weights(kernel_))) &&
           (is_plain || std::max(ir::estimate(rows_), ir::estimate(depth_)) < longest_side) &&
           is_aligned(0) && is_aligned(1);
  }

  bool is_thin() const {
    return ir::known_at_most(rows_, 32) && is_along_depth(0) && is_along_depth(1) &&
           ir::exact_quotient(depth_, ThinMatmul::run) && ir::estimate(depth_) >= 256;
  }

  ScheduledKernel thin(Choices& choices) const {
    ThinMatmul schedule{.product = product(),
                        .tile_rows = static_cast<int>(
                            power_of_two_from(std::max<int64_t>(rows_.upper_bound(), 8), 32)),
                        .tile_columns = 16};
    // Each block reads all of the left operand.
    const bool is_wide = ir::estimate(tiles(schedule.tile_rows, 32)) >= device_.workers;
    schedule.tile_columns = choices.choose("tile_columns", is_wide ? 32 : 16, {16, 32, 64});
    // Each thread has a run for each quarter of a warp's step.
    const int64_t warps = pieces(ir::estimate(depth_), 4 * ThinMatmul::run);
    schedule.block.threads =
        warp_threads * static_cast<int>(power_of_two_from(warps, is_wide ? 8 : 16));
    schedule.block.shared_bytes = schedule.block.threads / warp_threads * schedule.tile_rows *
                                  (schedule.tile_columns + 1) * 4;
    return launch(schedule, tiles(schedule.tile_rows, schedule.tile_columns));
  }

  ScheduledKernel tiled(Choices& choices) const {
    constexpr int line = TensorMatmul::line;
    std::vector<passes::ValueId> stored;
    stored.reserve(kernel_.stores.size());
    for (const passes::Store& store : kernel_.stores) stored.push_back(store.value);
    TensorMatmul schedule{
        .product = product(),
        .left = {is_along_depth(0), copied(0)},
        .right = {is_along_depth(1), copied(1)},
        .has_warp_groups = device_.capability == 90,
        .has_packed_results = are_stores_aligned(group_, column_axis_, HalfProduct::lanes) &&
                              are_loads_aligned(group_, column_axis_, sources_of(kernel_, stored),
                                                HalfProduct::lanes)};
    choose_tile(schedule, choices);
    const int64_t steps = pieces(longest(depth_), line);
    const bool is_alone = schedule.tile_columns == 4 * line;
    schedule.stages = static_cast<int>(std::clamp<int64_t>(steps + 1, 2, is_alone ? 4 : 3));
    const int64_t used = depth_.is_constant() ? std::min<int64_t>(steps, schedule.stages) : 4;
    schedule.block = {
        .threads = 2 * schedule.tile_rows,
        .shared_bytes = std::max(
            static_cast<int>(std::min<int64_t>(used, schedule.stages)) * schedule.stage_bytes(),
            schedule.tile_rows * schedule.result_stride() * 4),
        .least_blocks =
            is_alone
                ? 1
                : (schedule.tile_columns > line || kernel_.instructions.size() > 26 ? 256 : 384) /
                      schedule.tile_rows};
    return launch(schedule, tiles(schedule.tile_rows, schedule.tile_columns));
  }

 private:
  /// Wide tiles read less from the second cache. Narrow ones keep more of a shallow product's loads
  /// and stores in flight, and fill the GPU sooner.
  void choose_tile(TensorMatmul& schedule, Choices& choices) const {
    constexpr int line = TensorMatmul::line;
    const int64_t depth = ir::estimate(depth_);
    const int64_t columns = ir::estimate(columns_);
    const auto fills = [&](int rows, int width, int times) {
      return ir::estimate(tiles(rows, width)) >= int64_t{device_.workers} * times;
    };
    const auto wastes = [&](int width) {
      return 8 * (pieces(columns, width) * width) > 9 * columns;
    };
    const int narrowest = schedule.right.is_along_depth ? 32 : line;
    int width = columns <= 32 ? narrowest : line;
    if (schedule.right.is_along_depth && depth <= line && wastes(line)) width = narrowest;
    if (depth > 4 * line && !wastes(2 * line) && fills(2 * line, 2 * line, 1)) width = 2 * line;
    if (schedule.has_warp_groups && schedule.right.copied != none && depth >= 32 * line &&
        !wastes(4 * line) && fills(2 * line, 4 * line, 2))
      width = 4 * line;
    schedule.tile_columns = choices.choose("tile_columns", width, {line, 2 * line});
    const bool is_tall = ir::estimate(rows_) > line && fills(2 * line, width, 1);
    schedule.tile_rows = choices.choose("tile_rows", is_tall ? 2 * line : line, {line, 2 * line});
  }

  Dim tiles(int rows, int columns) const {
    return group_.points(0, first_row_axis_) * ir::ceil_divide(rows_, rows) *
           ir::ceil_divide(columns_, columns);
  }

  static bool is_op(const Instruction& step, ir::Op op) {
    return step.kind == Instruction::Kind::elementwise && step.op == op;
  }
  passes::ValueId before_widening(int side) const {
    const Instruction& step = kernel_[dot_.operands[side]];
    return is_op(step, ir::Op::cast) && step.dtype == f32 ? step.operands[0] : dot_.operands[side];
  }
  DType dtype_of(int side) const { return kernel_[before_widening(side)].dtype; }

  std::vector<bool> sources(int side) const { return sources_of(kernel_, {dot_.operands[side]}); }
  bool is_dense(int side, int axis) const {
    const std::vector<bool> is_used = sources(side);
    for (passes::ValueId value = 0; value < std::ssize(is_used); ++value) {
      if (is_used[value] && kernel_[value].kind == Instruction::Kind::load &&
          passes::access_along(kernel_[value].address, axis, varying_) == passes::Access::dense)
        return true;
    }
    return false;
  }
  bool is_along_depth(int side) const { return is_dense(side, depth_axis_); }
  int vector_axis(int side) const {
    return is_along_depth(side) ? depth_axis_ : column_axis_ - 1 + side;
  }
  bool is_aligned(int side) const {
    return is_dense(side, vector_axis(side)) &&
           are_loads_aligned(group_, vector_axis(side), sources(side), HalfProduct::lanes);
  }

  passes::ValueId copied(int side) const {
    passes::ValueId value = before_widening(side);
    passes::ValueId guard = none;
    if (const Instruction& step = kernel_[value]; is_op(step, ir::Op::select)) {
      const Instruction& filler = kernel_[step.operands[2]];
      const auto* literal = filler.kind == Instruction::Kind::scalar
                                ? std::get_if<ir::Scalar>(&group_.scalars[filler.argument])
                                : nullptr;
      if (literal == nullptr || *literal != ir::Scalar::of(0, literal->dtype)) return none;
      guard = step.operands[0];
      value = step.operands[1];
    }
    const Instruction& load = kernel_[value];
    const int axis = vector_axis(side);
    const bool fits = load.kind == Instruction::Kind::load && ir::is_half(load.dtype) &&
                      load.guard == guard &&
                      passes::access_along(load.address, axis, varying_) == passes::Access::dense &&
                      (guard == none || (varying_[guard] & passes::axis_bit(axis)) == 0);
    return fits ? value : none;
  }

  HalfProduct product() const {
    HalfProduct result{.operands = dtype_of(0), .row_axes = group_.row_loops};
    for (int axis = kernel_.outer_axes; axis <= depth_axis_; ++axis) {
      const Dim& extent = group_.dim(axis);
      const bool is_fixed =
          axis > kernel_.outer_axes && extent.is_constant() && extent.value() <= ThinMatmul::run;
      result.depth_extents.push_back(is_fixed ? static_cast<int>(extent.value()) : 0);
    }
    return result;
  }

  const passes::LoweredGroup& group_;
  const passes::Kernel& kernel_;
  const DeviceDescription& device_;
  const Instruction& dot_;
  std::vector<passes::AxisSet> varying_;
  int column_axis_;
  int depth_axis_;
  int first_row_axis_;
  Dim rows_;
  Dim columns_;
  Dim depth_;
};

}  // namespace

bool suits_tensor_cores(const passes::LoweredGroup& group, const DeviceDescription& device) {
  return passes::find_dot(group.kernel) != none && HalfProductRules(group, device).suits();
}

bool is_thin_product(const passes::LoweredGroup& group, const DeviceDescription& device) {
  return suits_tensor_cores(group, device) && HalfProductRules(group, device).is_thin();
}

ScheduledKernel schedule_on_tensor_cores(const passes::LoweredGroup& group,
                                         const DeviceDescription& device, Choices& choices) {
  const HalfProductRules rules(group, device);
  return rules.is_thin() ? rules.thin(choices) : rules.tiled(choices);
}

}  // namespace sinter::schedulers::gpu
