#include "passes/memory/arena.h"
#include "schedulers/rules/sorting.h"
#include "targets/plan/planner.h"

namespace sinter::targets {

Procedure plan_sort(Planner& planner, const ir::Graph& graph, const ir::Node& node) {
  using schedulers::SortArguments;
  const auto& how = node.get<ir::SortAttributes>();
  const ir::TensorType& given = graph[node.operands[0]].type;
  const int axis = given.shape.rank() - 1;
  Shape others = given.shape;
  others.erase(axis);
  const bool is_wide = size_of(given.dtype) == 8;
  const DType bits = is_wide ? u64 : u32;
  const DType word = how.positions ? u64 : bits;
  const bool has_floats = is_floating(given.dtype);
  const schedulers::SortSizes sizes{others.elements(), given.shape[axis],
                                    static_cast<int>(size_of(word)),
                                    static_cast<int>(size_of(bits)), has_floats && !how.positions};
  const schedulers::SortKernels kernels = schedulers::schedule_sort(sizes, planner.device);
  const Dim& passes = kernels.passes;

  std::uint64_t flip = how.descending ? ~std::uint64_t{0} : 0;
  if (is_signed_integer(given.dtype)) flip ^= ir::Scalar::lowest(given.dtype).bits;
  // Integers of one width share their kernels, and so do both directions.
  passes::Kernel kernel{.buffers = {has_floats ? given.dtype : bits, word, word}};
  kernel.scalars.resize(SortArguments::scalars, i64);
  kernel.scalars[SortArguments::flip] = u64;

  Procedure procedure;
  const Dim work_bytes = min(passes, 2) * sizes.rows * kernels.stride * sizes.word_bytes +
                         kernels.count_bytes + schedulers::sort_overreach_bytes;
  const Buffer work = procedure.reserve(work_bytes);
  const auto add = [&](const schedulers::ScheduledKernel& scheduled, const Dim& pass) {
    KernelLaunch launch = planner.launch_of(kernel, scheduled);
    launch.buffers = {{Procedure::operand(0), true, false, given.bytes()},
                      {work, true, true, work_bytes},
                      {{Buffer::Allocation::result, 0, 0}, true, true, node.type.bytes()}};
    launch.scalars = {sizes.rows,
                      sizes.length,
                      node.type.shape[axis],
                      ir::Scalar::of(flip),
                      kernels.run,
                      kernels.stride,
                      passes,
                      pass};
    if (!planner.device.is_gpu() && launch.scratch_bytes != 0) {
      launch.scratch_bytes = ir::round_up(launch.scratch_bytes, passes::arena_alignment);
      launch.scratch = procedure.reserve(launch.scratch_bytes * planner.device.workers);
    }
    procedure.steps.emplace_back(std::move(launch));
  };
  if (kernels.runs.tasks != 0) add(kernels.runs, 0);
  if (passes != 0) {
    const Dim counter = planner.counter_below(passes);
    procedure.steps.emplace_back(
        Repeat{counter, passes, static_cast<int>(kernels.each_pass.size())});
    for (const schedulers::ScheduledKernel& scheduled : kernels.each_pass) add(scheduled, counter);
  }
  if (kernels.ties) add(*kernels.ties, 0);
  return procedure;
}

}  // namespace sinter::targets
