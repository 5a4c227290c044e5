#include "schedulers/rules/gpu_products.h"

#include "graph/types/dtype.h"
#include "graph/types/symbolic.h"
#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/gpu_access.h"

namespace sinter::schedulers {
namespace {

using passes::Instruction;
using passes::Kernel;
using passes::LoweredGroup;
using passes::ValueId;

constexpr int widest_side = 128;
constexpr int attention_depth = 16;

/// The values that `roots` are computed from, short of the product's operands.
std::vector<bool> sources_of(const Kernel& kernel, const std::vector<ValueId>& roots) {
  std::vector<bool> is_used(kernel.instructions.size());
  for (const ValueId root : roots) is_used[root] = true;
  for (auto value = static_cast<ValueId>(is_used.size()) - 1; value >= 0; --value) {
    if (is_used[value] && !kernel[value].is_reduction())
      kernel[value].for_each_source([&](ValueId source) { is_used[source] = true; });
  }
  return is_used;
}

OperandRead read_of(const LoweredGroup& group, int operand) {
  const Kernel& kernel = group.kernel;
  const int depth_axis = kernel.axes() - 1;
  const std::vector<bool> is_used =
      sources_of(kernel, {kernel[passes::find_dot(kernel)].operands[operand]});
  const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel);
  OperandRead read;
  for (std::size_t value = 0; value < is_used.size(); ++value) {
    const Instruction& load = kernel.instructions[value];
    read.is_along_depth |=
        is_used[value] && load.kind == Instruction::Kind::load &&
        passes::access_along(load.address, depth_axis, varying) == passes::Access::dense;
  }
  read.is_packed = are_loads_aligned(
      group, read.is_along_depth ? depth_axis : kernel.outer_axes - 2 + operand, is_used);
  return read;
}

void schedule_epilogue(const LoweredGroup& group, Schedule& schedule) {
  const Kernel& kernel = group.kernel;
  std::vector<ValueId> stored;
  stored.reserve(kernel.stores.size());
  for (const passes::Store& store : kernel.stores) stored.push_back(store.value);
  schedule.vector_axis = kernel.outer_axes - 1;
  schedule.lanes = has_signed_bytes(kernel) ? 1 : GpuTiling::lanes;
  schedule.is_packed = are_stores_aligned(group, schedule.vector_axis) &&
                       are_loads_aligned(group, schedule.vector_axis, sources_of(kernel, stored));
}

Dim count_tiles(const LoweredGroup& group, const Schedule& schedule) {
  const int row_axis = group.kernel.outer_axes - 2;
  return group.points(0, row_axis) * ir::ceil_divide(group.dim(row_axis), schedule.tile_rows) *
         ir::ceil_divide(group.dim(row_axis + 1), schedule.tile_columns);
}

int side_for(const Dim& extent, int widest) {
  return static_cast<int>(
      std::max<std::int64_t>(power_of_two_from(ir::estimate(extent), widest), GpuTiling::side));
}

int attention_bytes(int columns) {
  constexpr int tile = GpuTiling::attention_tile;
  return (GpuTiling::attention_panels(attention_depth, columns) + tile * GpuTiling::stride(tile)) *
         static_cast<int>(sizeof(float));
}

}  // namespace

bool unpacks_weights(const Kernel& kernel) {
  const ValueId dot = passes::find_dot(kernel);
  if (dot == passes::none || ir::is_half(kernel[dot].dtype)) return false;
  return loads_codes(kernel, sources_of(kernel, {kernel[dot].operands[1]}));
}

ScheduledKernel schedule_gpu_matmul(const LoweredGroup& group, const DeviceDescription& device,
                                    Choices& choices) {
  const Kernel& kernel = group.kernel;
  const auto bytes =
      static_cast<int>(size_of(ir::compute_dtype(kernel[passes::find_dot(kernel)].dtype)));
  // Wider tiles read less, but their sums must fit in registers, and there must be enough of them.
  const int widest = widest_side * 4 / bytes;
  Schedule schedule{.kind = Template::matmul,
                    .tile_rows = side_for(group.dim(kernel.outer_axes - 2), widest),
                    .tile_columns = side_for(group.dim(kernel.outer_axes - 1), widest)};
  while (ir::estimate(count_tiles(group, schedule)) < device.workers) {
    int& larger =
        schedule.tile_rows >= schedule.tile_columns ? schedule.tile_rows : schedule.tile_columns;
    if (larger <= 2 * GpuTiling::side) break;
    larger /= 2;
  }
  const std::vector<std::int64_t> sides{GpuTiling::side, widest / 4, widest / 2, widest};
  schedule.tile_rows = choices.choose("tile_rows", schedule.tile_rows, sides);
  schedule.tile_columns = choices.choose("tile_columns", schedule.tile_columns, sides);
  // A thread then moves one vector of the wider panel.
  schedule.tile = std::min(
      gpu_block_threads * GpuTiling::lanes / std::max(schedule.tile_rows, schedule.tile_columns),
      32);
  const auto shared_bytes = [&] {
    return GpuTiling::panels(schedule.tile, schedule.tile_rows, schedule.tile_columns) * bytes;
  };
  while (shared_bytes() > device.shared_bytes) schedule.tile /= 2;
  schedule.shared_bytes = shared_bytes();
  schedule.reads = {read_of(group, 0), read_of(group, 1)};
  schedule_epilogue(group, schedule);
  return {.schedule = schedule,
          .tasks = count_tiles(group, schedule),
          .threads = gpu_block_threads,
          .scratch_bytes = schedule.shared_bytes};
}

ScheduledKernel schedule_gpu_attention(const LoweredGroup& scores, const LoweredGroup& values) {
  Schedule schedule{
      .kind = Template::attention,
      .tile = attention_depth,
      .tile_rows = GpuTiling::attention_tile,
      .tile_columns = side_for(values.dim(values.kernel.outer_axes - 1), widest_side)};
  schedule.shared_bytes = attention_bytes(schedule.tile_columns);
  schedule.reads = {read_of(scores, 0), read_of(scores, 1), read_of(values, 1)};
  schedule_epilogue(values, schedule);
  return {.schedule = schedule,
          .tasks = count_tiles(values, schedule),
          .threads = gpu_block_threads,
          .scratch_bytes = schedule.shared_bytes};
}

int gpu_attention_bytes() {
  return attention_bytes(widest_side);
}

}  // namespace sinter::schedulers
