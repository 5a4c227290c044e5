#include "schedulers/rules/gpu/work.h"

#include "graph/support/overloaded.h"
#include "graph/words.h"
#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/submission.h"

namespace sinter::schedulers::gpu {
namespace {

/// Most GPUs have few units for f64.
int slowness_of(DType dtype) {
  return dtype == f64 ? 16 : 1;
}

/// Of all the instructions and stores, once.
std::int64_t work_of_a_point(const passes::Kernel& kernel) {
  // A computed address may use only one element of the sector that it reads.
  constexpr int sector_bytes = 32;
  const auto access = [&](const passes::Address& address, DType dtype) {
    return byte_work * (address.is_computed() ? sector_bytes : size_of(dtype));
  };
  std::size_t work = 0;
  for (const passes::Instruction& step : kernel.instructions) {
    work += step.kind == passes::Instruction::Kind::load
                ? access(step.address, step.dtype)
                : passes::cost_of(step) * slowness_of(step.dtype);
  }
  for (const passes::Store& store : kernel.stores)
    work += access(store.address, kernel.buffers[store.buffer]);
  return static_cast<std::int64_t>(work);
}

}  // namespace

Dim work_of_a_block(const passes::LoweredGroup& group, const ScheduledKernel& scheduled) {
  const passes::Kernel& kernel = group.kernel;
  const std::int64_t each = work_of_a_point(kernel);
  const Dim steps = group.points(kernel.outer_axes, kernel.axes());
  const Dim outputs = group.points(0, kernel.outer_axes) / max(scheduled.tasks, 1) + 1;
  const Dim together = outputs * steps * each;
  const Dim shared_evenly =
      (group.points(0, kernel.axes()) / max(scheduled.tasks, 1) + 1) * each * 4;
  // A tile reads each operand once for a whole row or column, and takes as long if it is not full.
  const auto in_a_tile = [&](int rows, int columns) {
    const DType dtype = kernel[passes::find_dot(kernel)].dtype;
    const std::int64_t term =
        (dtype == i32 ? 2 * ir::word_bytes : slowness_of(dtype)) + each / std::min(rows, columns);
    return max(outputs, rows * columns) * (steps * term + each);
  };
  // A thread that goes through an axis in order waits for memory at each step.
  const auto in_order = [&](Argument sharing) {
    constexpr int latency = 2048;
    const Dim threads = sharing.exists() ? max(group.dim(sharing.number), 1) : Dim(1);
    return max(together, steps / threads * latency);
  };
  return std::visit(
      Overloaded{[&](const Matmul& tile) { return in_a_tile(tile.tile_rows, tile.tile_columns); },
                 [&](const Columns& columns) { return in_order(columns.sharing); },
                 [&](const Scatter&) { return Dim(shared_evenly); },
                 [&](const Scan&) { return Dim(shared_evenly); },
                 // Runs do not overlap, so most points take few steps or none.
                 [&](const Stepwise&) { return (outputs + steps * 64) * each; },
                 [&](const auto&) { return Dim(together); }},
      scheduled.schedule);
}

Dim submission_grain(const Dim& work_of_a_block) {
  return max(Dim(submission_work) / max(work_of_a_block, 1), 1);
}

}  // namespace sinter::schedulers::gpu
